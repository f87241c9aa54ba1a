"""What a decoder returns."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from asrkit.tokenizer import WORD_START

SURE = 12.0  # the margin of a word that had no rival


class Evidence(NamedTuple):
    """What speaks for a word."""

    margin: float  # by how much it beat its best rival, with the LM's score if there is one
    mean_log_prob: float  # of its tokens
    lowest_log_prob: float
    tokens: int
    unknown: bool  # whether it is outside the LM
    rarity: float  # minus its log probability in the LM, without context
    surprise: float  # the same, after the words before it


@dataclass(frozen=True)
class Word:
    text: str
    start: int  # the first frame
    end: int  # one past the last frame
    confidence: float  # the probability that it is right
    evidence: Evidence = field(repr=False, compare=False)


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
    margin: float


def make_word(
    text: str,
    emissions: Sequence[Emission],
    tokens: Sequence[str],
    lm_costs: tuple[float, float] | None = (0.0, 0.0),
) -> Word:
    """A word whose confidence is still to be worked out. `lm_costs` are None for one outside the LM."""
    # A bare word start falls anywhere in the pause before the word.
    start = emissions[len(emissions) > 1 and tokens[emissions[0].token] == WORD_START].start
    log_probs = [emission.log_prob for emission in emissions]
    margin, mean = min(emission.margin for emission in emissions), sum(log_probs) / len(log_probs)
    evidence = Evidence(
        margin, mean, min(log_probs), len(emissions), lm_costs is None, *(lm_costs or (0.0, 0.0))
    )
    return Word(text, start, emissions[-1].end, math.nan, evidence)
