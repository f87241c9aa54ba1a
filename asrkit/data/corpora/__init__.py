"""The built-in corpora, a file for each: found under `corpus_dir`, or downloaded into it."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from asrkit.data.corpora import an4, demo, librispeech, thchs30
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
# The names that `lm.arpa` takes in place of a file.
OFFICIAL_LMS: dict[str, Callable[[Path], Path]] = {
    **{name: partial(librispeech.lm, name) for name in librispeech.LIBRISPEECH_LMS},
    "thchs30": thchs30.word_lm,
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


def official_lm(name: str, corpus_dir: Path) -> Path:
    """The ARPA file of one of `OFFICIAL_LMS`."""
    return OFFICIAL_LMS[name](corpus_dir)
