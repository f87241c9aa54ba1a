"""Text as a language model sees it: normalised sentences of words."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from asrkit import files
from asrkit.errors import UserError
from asrkit.text.normalizer import UNSPACED, normalize

LONGEST_MEAN_WORD = 6  # characters; runs of those scripts that are longer on average are not words
SENTENCE_MARKS = re.compile("</?s>", re.IGNORECASE)


def read_sentences(paths: Sequence[Path], normalizer: str) -> Iterator[str]:
    """The lines of text files that hold words, normalised."""
    for path in paths:
        empty = True
        for number, line in enumerate(files.read_lines(path), 1):
            if line.startswith("\\1-grams:"):
                raise UserError(f"{path}:{number}: this is an ARPA model, not text; use it with lm.arpa")
            if sentence := normalize(without_marks(line), normalizer):
                empty = False
                yield sentence
        if empty:
            raise UserError(f"{path}: no words in it; give text with one sentence a line")


def without_marks(sentence: str) -> str:
    """Other toolkits want <s> and </s> in the text; ours adds them itself."""
    return SENTENCE_MARKS.sub(" ", sentence) if "<" in sentence else sentence


def is_spaced(sentences: Iterable[str]) -> bool:
    """Whether spaces divide this text into words."""
    text = " ".join(sentences)
    runs = re.findall(f"{UNSPACED.pattern}+", text)
    characters = sum(map(len, runs))
    return characters <= max(LONGEST_MEAN_WORD * len(runs), len(text) / 4)


def split_unspaced(sentence: str) -> str:
    """Make a word of each character of a script without spaces."""
    return UNSPACED.sub(r" \g<0> ", sentence)
