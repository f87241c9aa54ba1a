"""The built-in corpora, a file for each: found under `corpus_dir`, or downloaded into it."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from asrkit.config.identity import PUBLIC_FILES
from asrkit.config.keys import map_paths
from asrkit.data.corpora import an4, demo, gutenberg, librispeech, thchs30
from asrkit.data.utterance import Utterance
from asrkit.errors import UserError


class Corpus(NamedTuple):
    load: Callable[[Path], dict[str, list[Utterance]]]
    lexicon: Callable[[Path], Path] | None = None


CORPORA = {
    "demo": Corpus(demo.load),
    "an4": Corpus(an4.load, an4.lexicon),
    **{
        name: Corpus(partial(librispeech.load, name), librispeech.lexicon)
        for name in librispeech.LIBRISPEECH_SETS
    },
    "thchs30": Corpus(thchs30.load, thchs30.lexicon),
}
# How to get the public files that the schema's keys name.
_DOWNLOADS: dict[str, Callable[[Path], Path]] = {
    **{name: partial(librispeech.lm, name) for name in librispeech.LIBRISPEECH_LMS},
    "thchs30": thchs30.word_lm,
    "gutenberg": gutenberg.text,
    "cmudict": librispeech.cmudict,
}


def check_corpus(name: str | None) -> None:
    if name and name not in CORPORA:
        raise UserError(f"data.corpus={name} is unknown; choose from {', '.join(CORPORA)}")


def load_corpus(name: str, corpus_dir: Path) -> dict[str, list[Utterance]]:
    """A corpus's sets by name: `train`, `dev` if it has one, and its test sets. Text is not normalised."""
    check_corpus(name)
    return CORPORA[name].load(corpus_dir)


def corpus_lexicon(name: str | None, corpus_dir: Path) -> Path:
    """The lexicon that is published with a corpus."""
    if name and (lexicon := CORPORA[name].lexicon):
        return lexicon(corpus_dir)
    raise UserError("this corpus has no lexicon of its own; for phone units, add tokenizer.lexicon=FILE")


def with_downloads(key: str, value: Any, corpus_dir: Path) -> Any:
    """A setting's path or paths, with each public file's name replaced by its place here."""
    return map_paths(
        lambda name: str(_DOWNLOADS[name](corpus_dir)) if name in PUBLIC_FILES[key] else name, value
    )
