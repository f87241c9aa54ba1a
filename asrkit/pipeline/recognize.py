"""Stage 3: build the LM, tune the decoder on dev, put both in model/, and score each set."""

import hashlib
import logging
from collections import ChainMap
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from asrkit.config import Config, DecoderConfig, LMConfig
from asrkit.config.keys import as_paths, map_paths
from asrkit.config.schema import DECODER_WEIGHTS
from asrkit.data.cache import SpeechSet
from asrkit.data.check import count_shared
from asrkit.data.corpora import OFFICIAL_LMS, official_lm
from asrkit.decoding.decoder import Decoder
from asrkit.decoding.greedy import greedy_reference
from asrkit.decoding.lm_source import count_known_sentences, prepare_lm
from asrkit.decoding.tuning import calibrate, tune, tuning_sample
from asrkit.errors import UserError
from asrkit.files import content_digest
from asrkit.models.acoustic import AcousticModel
from asrkit.ngram.model import NgramModel
from asrkit.pipeline.fit import save_model
from asrkit.scoring.calibration import assess, right_words
from asrkit.store.model_folder import ModelFolder
from asrkit.store.results import Row, Search, save_results, write_decode
from asrkit.store.run_folder import RunFolder
from asrkit.tokenizer import Tokenizer
from asrkit.training.evaluation import log_probabilities
from asrkit.training.hardware import Hardware

log = logging.getLogger(__name__)


def lm_digest(lm: LMConfig) -> str | None:
    """Of the user's files for the LM; None if it has none, or they are not here."""
    paths = [] if lm.name == "none" or lm.arpa in OFFICIAL_LMS else as_paths(lm.arpa or lm.text)
    return content_digest(*paths) if paths and all(map(Path.is_file, paths)) else None


def build_lm(config: Config, sets: dict[str, SpeechSet]) -> NgramModel | None:
    source = config.lm
    if config.decoder.name == "greedy":
        return None
    if source.name != "none" and source.arpa in OFFICIAL_LMS:
        source = replace(source, arpa=str(official_lm(source.arpa, Path(config.corpus_dir).expanduser())))
    return prepare_lm(source, sets["train"].texts, config.data.text_rules, sets["dev"].texts)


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
    ) -> tuple[Search, NgramModel | None]:
        """Build the LM, and tune the weights that `asked` leaves open on the run's `own` dev set."""
        lm, dev = build_lm(replace(self.config, lm=source, decoder=asked), own), own["dev"]
        sample = dev.select(
            sorted(tuning_sample(self.model.output_lengths(torch.tensor(dev.frames)).tolist()))
        )
        found = dict(ChainMap(*log_probabilities(self.model, sample, self.hardware)))
        held_out = [found[index] for index in range(len(sample))], sample.texts, torch.get_num_threads()
        tuned = calibrate(self.tokenizer, lm, tune(self.tokenizer, lm, asked, *held_out), *held_out)
        if asked.name == "beam":
            log.info("Tuned on dev: %s", ", ".join(f"{key} {getattr(tuned, key)}" for key in DECODER_WEIGHTS))
        search = Search(name, source, lm_digest(source), asked, tuned, lm.description if lm else None)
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
        source = replace(search.lm, text=map_paths(self.folder.locate, search.lm.text))
        if source.arpa not in OFFICIAL_LMS:
            source.arpa = map_paths(self.folder.locate, source.arpa)
        has_files = source.name != "none" and (source.text or source.arpa not in (None, *OFFICIAL_LMS))
        if has_files and not (search.lm_digest and lm_digest(source) == search.lm_digest):
            raise UserError(
                f"the LM was made from {search.lm.text or search.lm.arpa}, which has moved or changed; "
                "name it again with lm.text=FILE or lm.arpa=FILE"
            )
        return source

    def lm_of(self, search: Search, own: Callable[[], dict[str, SpeechSet]]) -> NgramModel | None:
        """The LM of model/, which is first mended if it is damaged or is not that of `search`."""
        with suppress(UserError):
            stored = ModelFolder(self.folder.model)
            if (stored.info.decoder, stored.lm and stored.lm.description) == (
                search.tuned,
                search.description,
            ):
                return stored.lm
        log.info("Writing the LM and the decoder to model/ again")
        lm = None
        if search.description:
            lm = build_lm(replace(self.config, lm=self.source_of(search), decoder=DecoderConfig()), own())
        self.save(replace(search, description=lm.description if lm else None), lm)
        return lm

    def save(self, search: Search, lm: NgramModel | None) -> None:
        """The record comes first: if we are killed after it, the next command mends model/ to fit."""
        self.folder.save_search(search)
        save_model(self.folder, self.config, self.model, self.tokenizer, lm, search.tuned)

    def score(
        self, sets: dict[str, SpeechSet], search: Search, lm: NgramModel | None, train: SpeechSet | None
    ) -> list[Row]:
        """Write a greedy row for each set and, unless the decoder is greedy, one from the search."""
        rows, tokenizer, path = [], self.tokenizer, self.folder.path
        decoders = {"greedy": Decoder(tokenizer, None, replace(search.tuned, name="greedy"))}
        if search.tuned.name == "beam":
            decoders[search.name] = Decoder(tokenizer, lm, search.tuned)
        for name, speech in sets.items():
            shared = count_shared(speech, train) if train else {}
            for decoder, words in self._recognize(speech, decoders).items():
                if decoder == "greedy":
                    said, unit, record = (
                        [greedy_reference(tokenizer, text) for text in speech.texts],
                        tokenizer.unit,
                        {},
                    )
                else:
                    said, unit, record = speech.texts, "word", search.record()
                    shared = shared | {"lm_sentences": count_known_sentences(lm, speech.texts) if lm else 0}
                heard = [" ".join(texts) for texts, _ in words]
                row = write_decode(path, name, decoder, speech.utterances, said, heard, unit, shared)
                right = [right_words(text, texts) for text, (texts, _) in zip(said, words, strict=True)]
                confidence = assess(np.concatenate([chances for _, chances in words]), np.concatenate(right))
                rows.append(row | record | {"confidence": confidence})
        save_results(path, rows)
        return rows

    def _recognize(
        self, speech: SpeechSet, decoders: dict[str, Decoder]
    ) -> dict[str, list[tuple[list[str], np.ndarray]]]:
        """By decoder, each utterance's words and confidences. One batch's outputs are held at a time."""
        found: dict[str, list] = {name: [None] * len(speech) for name in decoders}
        for batch in log_probabilities(self.model, speech, self.hardware):
            for name, decoder in decoders.items():
                results = decoder.decode(list(batch.values()), threads=torch.get_num_threads())
                for index, [best] in zip(batch, results, strict=True):
                    found[name][index] = (
                        [w.text for w in best.words],
                        np.array([w.confidence for w in best.words]),
                    )
        return found
