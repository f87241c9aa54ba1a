"""From a run's `lm` settings, which may name public files, to its language models."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path

from asrkit.config import Config, LMConfig
from asrkit.config.identity import own_paths
from asrkit.data.cache import SpeechSet
from asrkit.data.corpora import with_downloads
from asrkit.data.corpora.gutenberg import PRUNE, VOCABULARY
from asrkit.decoding.lm_source import prepare_lm
from asrkit.decoding.lm_text import LMText
from asrkit.decoding.rescoring import NeuralLM
from asrkit.files import content_digest
from asrkit.inference.neural_lm import load_neural_lm
from asrkit.ngram.model import NgramModel
from asrkit.pipeline.neural_lm import prepare_neural
from asrkit.store.neural_files import NeuralFiles
from asrkit.training.hardware import Hardware

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class LanguageModels:
    """Those of the first and the second pass."""

    ngram: NgramModel | None = None
    neural: NeuralFiles | None = None

    @property
    def description(self) -> str | None:
        return ", then ".join(each.description for each in (self.ngram, self.neural) if each) or None

    def second_pass(self, hardware: Hardware) -> NeuralLM | None:
        if not (self.ngram and self.neural):
            return None
        return load_neural_lm(self.neural, self.ngram.spaced, hardware.device.type)


NO_LMS = LanguageModels()


def lm_key(lm: LMConfig) -> str:
    """The key that names the LM's files."""
    return "lm.arpa" if lm.arpa else "lm.text"


def own_files(lm: LMConfig) -> list[Path]:
    return [] if lm.name == "none" else own_paths(lm_key(lm), lm.arpa or lm.text)


def lm_digest(lm: LMConfig) -> str | None:
    """Of the user's files for the LM; None if it has none, or they are not here."""
    paths = own_files(lm)
    return content_digest(*paths) if paths and all(map(Path.is_file, paths)) else None


def build_lm(config: Config, sets: dict[str, SpeechSet], hardware: Hardware) -> LanguageModels:
    lm, rules = config.lm, config.data.text_rules
    if config.decoder.name == "greedy" or lm.name == "none":
        return NO_LMS
    paths = with_downloads(lm_key(lm), lm.arpa or lm.text, Path(config.corpus_dir).expanduser())
    source = replace(lm, arpa=paths) if lm.arpa else replace(lm, text=paths)
    if not lm.arpa and paths != lm.text:  # the books are in it
        source = replace(source, prune=lm.prune or PRUNE[: lm.order], vocabulary=lm.vocabulary or VOCABULARY)
    transcripts, dev = sets["train"].texts, sets["dev"].texts
    ngram = prepare_lm(source, transcripts, rules, dev)
    if lacks_text := lm.neural == "lstmp" and lm.arpa:
        log.warning(
            "warning: there is no second pass, as lm.neural=lstmp learns from text and lm.arpa has none"
        )
    if lacks_text or not lm.neural:
        return LanguageModels(ngram)
    text = LMText(source, transcripts, rules, dev)
    return LanguageModels(ngram, prepare_neural(lm, text, dev, config.trainer.precision, hardware))
