"""What a decoder returns."""

from dataclasses import dataclass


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

    @property
    def text(self) -> str:
        return " ".join(word.text for word in self.words)
