"""Stage 3: build the LM, tune the decoder on dev, put both in model/, and score each set."""

import hashlib
import logging
from collections import ChainMap
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import torch

from asrkit.config import Config, DecoderConfig, LMConfig
from asrkit.config.identity import map_own_paths
from asrkit.config.schema import DECODER_WEIGHTS
from asrkit.data.cache import SpeechSet
from asrkit.data.check import count_shared
from asrkit.decoding.decoder import Decoder
from asrkit.decoding.greedy import greedy_reference
from asrkit.decoding.lm_source import count_known_sentences
from asrkit.decoding.tuning import calibrate, tune, tuning_sample
from asrkit.errors import UserError
from asrkit.models.acoustic import AcousticModel
from asrkit.pipeline.fit import save_model
from asrkit.pipeline.language_model import NO_LMS, LanguageModels, build_lm, lm_digest, own_files
from asrkit.pipeline.speakers import speaker_models, training_transcripts
from asrkit.scoring.calibration import assess, right_words
from asrkit.store.model_folder import ModelFolder
from asrkit.store.results import Row, Search, save_results, write_decode
from asrkit.store.run_folder import RunFolder
from asrkit.tokenizer import Tokenizer
from asrkit.training.adaptation import Adapter
from asrkit.training.evaluation import log_probabilities
from asrkit.training.hardware import Hardware

log = logging.getLogger(__name__)

Heard = tuple[list[str], np.ndarray]  # an utterance's words and their confidences


@dataclass
class Recognition:
    """A trained model at work in its run folder."""

    folder: RunFolder
    config: Config
    model: AcousticModel
    tokenizer: Tokenizer
    hardware: Hardware

    def new_search(
        self, name: str, source: LMConfig, asked: DecoderConfig, own: dict[str, SpeechSet]
    ) -> tuple[Search, LanguageModels]:
        """Build the LM, and tune the weights that `asked` leaves open on the run's `own` dev set."""
        lm, dev = build_lm(replace(self.config, lm=source, decoder=asked), own, self.hardware), own["dev"]
        sample = dev.select(
            sorted(tuning_sample(self.model.output_lengths(torch.tensor(dev.frames)).tolist()))
        )
        found = dict(ChainMap(*log_probabilities(self.model, sample, self.hardware)))
        held_out = [found[index] for index in range(len(sample))], sample.texts, torch.get_num_threads()
        neural = lm.second_pass(self.hardware)
        if asked.neural_weight and not neural:
            log.warning("warning: decoder.neural_weight has no effect without lm.neural")
        tuned = tune(self.tokenizer, lm.ngram, asked, *held_out, neural)
        tuned = calibrate(self.tokenizer, lm.ngram, tuned, *held_out, neural)
        if asked.name == "beam":
            keys = "output", *DECODER_WEIGHTS, "neural_weight", "silence_margin"
            chosen = {key: getattr(tuned, key) for key in keys}
            log.info("Tuned on dev: %s", ", ".join(f"{k} {v}" for k, v in chosen.items() if v is not None))
        search = Search(name, source, lm_digest(source), asked, tuned, lm.description)
        return self.named_apart(search), lm

    def named_apart(self, search: Search) -> Search:
        """Rows are never overwritten by those of another LM or decoder."""
        rows = (row for row in self.folder.results().values() if row["decoder"] == search.name)
        if all(self.folder.search(row).same_as(search) for row in rows):
            return search
        mark = hashlib.sha256(repr((search.lm_digest, search.description, search.tuned)).encode()).hexdigest()
        return replace(search, name=f"{search.name}_{mark[:8]}")

    def source_of(self, search: Search) -> LMConfig:
        """The settings of a recorded search's LM, with its files found again and seen to be the same."""
        if not search.lm:
            raise UserError(
                "the run does not record where its LM came from; add lm.text=FILE or lm.arpa=FILE"
            )
        source = replace(
            search.lm,
            text=map_own_paths(self.folder.locate, "lm.text", search.lm.text),
            arpa=map_own_paths(self.folder.locate, "lm.arpa", search.lm.arpa),
        )
        if own_files(source) and not (search.lm_digest and lm_digest(source) == search.lm_digest):
            raise UserError(
                f"the LM was made from {search.lm.text or search.lm.arpa}, which has moved or changed; "
                "name it again with lm.text=FILE or lm.arpa=FILE"
            )
        return source

    def lm_of(self, search: Search, own: Callable[[], dict[str, SpeechSet]]) -> LanguageModels:
        """The LM of model/, which is first mended if it is damaged or is not that of `search`."""
        with suppress(UserError):
            stored = ModelFolder(self.folder.model)
            lm = LanguageModels(stored.lm, stored.neural)
            if (stored.info.decoder, lm.description) == (search.tuned, search.description):
                return lm
        log.info("Writing the LM and the decoder to model/ again")
        lm = NO_LMS
        if search.description:
            config = replace(self.config, lm=self.source_of(search), decoder=DecoderConfig())
            lm = build_lm(config, own(), self.hardware)
        self.save(replace(search, description=lm.description), lm)
        return lm

    def save(self, search: Search, lm: LanguageModels) -> None:
        """The record comes first: if we are killed after it, the next command mends model/ to fit."""
        self.folder.save_search(search)
        save_model(self.folder, self.config, self.model, self.tokenizer, lm, search.tuned)

    def score(
        self, sets: dict[str, SpeechSet], search: Search, lm: LanguageModels, train: SpeechSet | None
    ) -> list[Row]:
        """Write a greedy row for each set and, unless the decoder is greedy, one from the search."""
        rows, tokenizer, path = [], self.tokenizer, self.folder.path
        decoders = {"greedy": Decoder(tokenizer, None, replace(search.tuned, name="greedy"))}
        if search.tuned.name == "beam":
            decoders[search.name] = self.decoder(search, lm)
        for name, speech in sets.items():
            shared = count_shared(speech, train) if train else {}
            if search.tuned.adapt and search.name in decoders:
                [greedy] = self.recognize(speech, [decoders["greedy"]])
                found = [greedy, self._recognize_adapted(speech, decoders[search.name])]
            else:
                found = self.recognize(speech, [*decoders.values()])
            for decoder, words in zip(decoders, found, strict=True):
                if decoder == "greedy":
                    said, unit, record = (
                        [greedy_reference(tokenizer, text) for text in speech.texts],
                        tokenizer.unit,
                        {},
                    )
                else:
                    said, unit, record = speech.texts, "word", search.record()
                    known = count_known_sentences(lm.ngram, speech.texts) if lm.ngram else 0
                    shared = shared | {"lm_sentences": known}
                heard = [" ".join(texts) for texts, _ in words]
                row = write_decode(path, name, decoder, speech.utterances, said, heard, unit, shared)
                right = [right_words(text, texts) for text, (texts, _) in zip(said, words, strict=True)]
                confidence = assess(np.concatenate([chances for _, chances in words]), np.concatenate(right))
                rows.append(row | record | {"confidence": confidence})
        save_results(path, rows)
        return rows

    def decoder(self, search: Search, lm: LanguageModels) -> Decoder:
        return Decoder(self.tokenizer, lm.ngram, search.tuned, lm.second_pass(self.hardware))

    def _recognize_adapted(self, speech: SpeechSet, decoder: Decoder) -> list[Heard]:
        def unadapted(sample: SpeechSet) -> list[str]:
            [heard] = self.recognize(sample, [decoder])
            return [" ".join(words) for words, _ in heard]

        adapter = Adapter(self.model, self.tokenizer, training_transcripts(self.folder))
        found: dict[int, Heard] = {}
        for indices, model in speaker_models(adapter, speech, unadapted):
            [heard] = replace(self, model=model or self.model).recognize(speech.select(indices), [decoder])
            found |= zip(indices, heard, strict=True)
        return [found[index] for index in range(len(speech))]

    def recognize(self, speech: SpeechSet, decoders: list[Decoder]) -> list[list[Heard]]:
        """By decoder, each utterance's words and confidences. One batch's outputs are held at a time."""
        found: list[list] = [[None] * len(speech) for _ in decoders]
        for batch in log_probabilities(self.model, speech, self.hardware):
            for heard, decoder in zip(found, decoders, strict=True):
                results = decoder.decode(list(batch.values()), threads=torch.get_num_threads())
                for index, [best] in zip(batch, results, strict=True):
                    heard[index] = (
                        [w.text for w in best.words],
                        np.array([w.confidence for w in best.words]),
                    )
        return found
