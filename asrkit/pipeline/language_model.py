"""From a run's `lm` settings, which may name public files, to its language model."""

from dataclasses import replace
from pathlib import Path

from asrkit.config import Config, LMConfig
from asrkit.config.identity import own_paths
from asrkit.data.cache import SpeechSet
from asrkit.data.corpora import with_downloads
from asrkit.data.corpora.gutenberg import PRUNE, VOCABULARY
from asrkit.decoding.lm_source import prepare_lm
from asrkit.files import content_digest
from asrkit.ngram.model import NgramModel


def lm_key(lm: LMConfig) -> str:
    """The key that names the LM's files."""
    return "lm.arpa" if lm.arpa else "lm.text"


def own_files(lm: LMConfig) -> list[Path]:
    return [] if lm.name == "none" else own_paths(lm_key(lm), lm.arpa or lm.text)


def lm_digest(lm: LMConfig) -> str | None:
    """Of the user's files for the LM; None if it has none, or they are not here."""
    paths = own_files(lm)
    return content_digest(*paths) if paths and all(map(Path.is_file, paths)) else None


def build_lm(config: Config, sets: dict[str, SpeechSet]) -> NgramModel | None:
    lm = config.lm
    if config.decoder.name == "greedy" or lm.name == "none":
        return None
    paths = with_downloads(lm_key(lm), lm.arpa or lm.text, Path(config.corpus_dir).expanduser())
    source = replace(lm, arpa=paths) if lm.arpa else replace(lm, text=paths)
    if not lm.arpa and paths != lm.text:  # the books are in it
        source = replace(source, prune=lm.prune or PRUNE[: lm.order], vocabulary=lm.vocabulary or VOCABULARY)
    return prepare_lm(source, sets["train"].texts, config.data.text_rules, sets["dev"].texts)
