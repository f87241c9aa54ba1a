"""What a decoder returns."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from asrkit.tokenizer import WORD_START


@dataclass(frozen=True)
class Word:
    text: str
    start: int  # the first frame
    end: int  # one past the last frame
    confidence: float  # from 0 to 1


@dataclass(frozen=True)
class Hypothesis:
    words: tuple[Word, ...]
    score: float  # a natural logarithm; higher is better
    tags: tuple[str, ...] | None = None  # None unless it is a sentence of a grammar
    rejected: bool = False  # by a grammar

    @property
    def text(self) -> str:
        return " ".join(word.text for word in self.words)


class Emission(NamedTuple):
    """A token of a hypothesis."""

    token: int
    start: int
    end: int
    log_prob: float  # the highest among its frames


def make_word(text: str, emissions: Sequence[Emission], tokens: Sequence[str]) -> Word:
    """The confidence is the geometric mean of the tokens' probabilities."""
    # A bare word start falls anywhere in the pause before the word.
    start = emissions[len(emissions) > 1 and tokens[emissions[0].token] == WORD_START].start
    mean = sum(emission.log_prob for emission in emissions) / len(emissions)
    return Word(text, start, emissions[-1].end, math.exp(min(mean, 0)))
