"""Decoding a run's sets: tune on dev, score every set, and save the model with its decoder."""

import logging
import shutil
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import save

from asrkit import run_folder
from asrkit.config import DECODER_WEIGHTS, Config, DecoderConfig
from asrkit.data.cache import SpeechSet
from asrkit.data.corpora import OFFICIAL_LMS, official_lm
from asrkit.data.prepare import prepare_data, prepare_sets, raise_faults
from asrkit.decoding.decoder import Decoder
from asrkit.decoding.greedy import best_path
from asrkit.decoding.lm_source import prepare_lm
from asrkit.decoding.ngram import NgramModel
from asrkit.decoding.tuning import tune
from asrkit.errors import UserError
from asrkit.files import atomic
from asrkit.model_folder import WEIGHTS_FILE, ModelInfo, find_model, load_model
from asrkit.models.acoustic import AcousticModel
from asrkit.scoring.results import save_results, write_decode
from asrkit.tokenizer import Tokenizer, load_tokenizer
from asrkit.training.evaluation import greedy_reference, log_probabilities
from asrkit.training.hardware import Hardware, claim_hardware

log = logging.getLogger(__name__)


@dataclass
class System:
    """An acoustic model with its LM and decoder settings."""

    config: Config
    model: AcousticModel
    tokenizer: Tokenizer
    lm: NgramModel | None
    decoder: DecoderConfig
    hardware: Hardware

    @property
    def run_dir(self) -> Path:
        return Path(self.config.run_dir or "")

    def tune(self, dev: SpeechSet) -> None:
        if self.decoder.name == "beam":
            references = [utterance.text for utterance in dev.utterances]
            threads = torch.get_num_threads()
            self.decoder = tune(
                self.tokenizer, self.lm, self.decoder, self._log_probs(dev), references, threads
            )
            weights = ", ".join(f"{name} {getattr(self.decoder, name)}" for name in DECODER_WEIGHTS)
            log.info("Tuned on dev: %s", weights)

    def score(self, sets: dict[str, SpeechSet], beam_name: str) -> list[dict[str, Any]]:
        """A greedy row for each set and, unless the decoder is greedy, one from the search."""
        rows, tokenizer = [], self.tokenizer
        search = Decoder(tokenizer, self.lm, self.decoder) if self.decoder.name == "beam" else None
        for name, speech in sets.items():
            log_probs, utterances = self._log_probs(speech), speech.utterances
            references = [greedy_reference(tokenizer, utterance.text) for utterance in utterances]
            greedy = [tokenizer.decode(best_path(scores)) for scores in log_probs]
            rows.append(
                write_decode(self.run_dir, name, "greedy", utterances, references, greedy, tokenizer.unit)
            )
            if search:
                texts = [best[0].text for best in search.decode(log_probs, threads=torch.get_num_threads())]
                row = write_decode(
                    self.run_dir, name, beam_name, utterances, [u.text for u in utterances], texts
                )
                rows.append(row | self.description())
        return rows

    def description(self) -> dict[str, Any]:
        return {"lm": self.lm.description if self.lm else None, "settings": asdict(self.decoder)}

    def save(self) -> None:
        """Write model/, in place of any earlier one."""
        folder, config = self.run_dir / "model", self.config
        network = replace(config.model, backend="auto")  # the next machine may have other hardware
        info = ModelInfo(
            config.features, network, len(self.tokenizer.tokens), config.data.normalizer, self.decoder
        )
        earlier = self.run_dir / ".earlier-model"
        with atomic(folder) as partial:
            info.save(partial)
            weights = {name: tensor.cpu().contiguous() for name, tensor in self.model.state_dict().items()}
            (partial / WEIGHTS_FILE).write_bytes(save(weights))
            self.tokenizer.save(partial)
            if self.lm:
                self.lm.save(partial)
            if folder.exists():
                shutil.rmtree(earlier, ignore_errors=True)
                folder.rename(earlier)
        shutil.rmtree(earlier, ignore_errors=True)
        run_folder.update_provenance(self.run_dir, lm=self.description()["lm"], decoder=asdict(self.decoder))

    def _log_probs(self, speech: SpeechSet) -> list[np.ndarray]:
        """Digital silence gets no frames, and so no words, as in transcribing."""
        found = zip(log_probabilities(self.model, speech, self.hardware), speech.entries, strict=True)
        return [scores if entry.sound else scores[:0] for scores, entry in found]


def language_model(config: Config, sets: dict[str, SpeechSet]) -> NgramModel | None:
    if config.decoder.name == "greedy":
        return None
    source = config.lm
    if source.name != "none" and source.arpa in OFFICIAL_LMS:
        source = replace(source, arpa=str(official_lm(source.arpa, Path(config.corpus_dir).expanduser())))
    train, dev = ([utterance.text for utterance in sets[name].utterances] for name in ("train", "dev"))
    return prepare_lm(source, train, config.data.normalizer, dev)


def decode_run(
    config: Config, model: AcousticModel, tokenizer: Tokenizer, sets: dict[str, SpeechSet], hardware: Hardware
) -> None:
    """Finish a run whose training has ended. results.json comes last, as the mark of a finished run."""
    system = System(config, model, tokenizer, language_model(config, sets), config.decoder, hardware)
    system.tune(sets["dev"])
    system.save()
    save_results(system.run_dir, system.score({name: sets[name] for name in sets if name != "train"}, "beam"))


def decode_again(config: Config, beam_name: str, new_data: Any, new_lm: bool, keep: bool) -> None:
    """Add rows to a finished run, for `new_data` or its own sets, with the decoder and LM of `config`."""
    from asrkit.reports.run import write_report

    run_dir = Path(config.run_dir or "")
    folder = find_model(run_dir)
    with claim_hardware(config.trainer) as hardware, run_folder.claim(run_dir, "decode.log"):
        recorded = run_folder.read_provenance(run_dir)["data"]
        sets = prepare_sets(new_data, config.data.normalizer, config.features) if new_data else {}
        for name, speech in sets.items():
            if recorded.setdefault(name, speech.fingerprint) != speech.fingerprint:
                raise UserError(f"the run has another set named {name}; write data.test='{{NEW_NAME: PATH}}'")
        saved = ModelInfo.load(folder).decoder
        kept = {} if new_lm else {name: getattr(saved, name) for name in DECODER_WEIGHTS}
        decoder = replace(
            config.decoder, **{k: v for k, v in kept.items() if getattr(config.decoder, k) is None}
        )
        model = load_model(folder).to(hardware.device)
        system = System(config, model, load_tokenizer(folder), NgramModel.load(folder), decoder, hardware)
        untuned = new_lm or (saved.name, decoder.name) == ("greedy", "beam")
        if untuned or not new_data:
            own = _own_sets(config, recorded)
            sets = sets or {name: speech for name, speech in own.items() if name != "train"}
            if untuned:
                system.lm = language_model(config, own)
                system.tune(own["dev"])
        rows = system.score(sets, beam_name)
        if keep:
            system.save()
        run_folder.update_provenance(run_dir, data=recorded)
        save_results(run_dir, rows)
        log.info("Report: %s", write_report(run_dir))


def _own_sets(config: Config, recorded: dict[str, str]) -> dict[str, SpeechSet]:
    data = prepare_data(config.data, config.features, Path(config.corpus_dir).expanduser())
    raise_faults(data.faults)
    if changed := [name for name, speech in data.sets.items() if speech.fingerprint != recorded.get(name)]:
        raise UserError(f"{' and '.join(changed)} changed since training; score new data with data.test=PATH")
    return data.sets
