"""What a recogniser returns."""

from dataclasses import dataclass


@dataclass(frozen=True)
class TimedWord:
    text: str
    start: float  # in seconds from the start of the recording or stream
    end: float
    confidence: float  # from 0 to 1


@dataclass(frozen=True)
class Transcript:
    """Words with their times. It prints as its text, and is false when it has no words."""

    words: tuple[TimedWord, ...] = ()
    score: float = 0.0  # a natural logarithm; higher is better
    alternatives: tuple["Transcript", ...] = ()  # the rest of an n-best list, best first

    @property
    def text(self) -> str:
        return " ".join(word.text for word in self.words)

    def __str__(self) -> str:
        return self.text

    def __bool__(self) -> bool:
        return bool(self.words)


def join(parts: list[list[Transcript]], nbest: int = 1) -> Transcript:
    """The `nbest` best ways to take one transcript from each of the successive parts of a recording."""
    paths: list[tuple[float, tuple]] = [(0.0, ())]  # linked backwards, so that time stays linear
    for choices in parts:
        longer = [(score + choice.score, (choice, path)) for score, path in paths for choice in choices]
        paths = sorted(longer, key=lambda scored: -scored[0])[:nbest]
    joined = []
    for score, path in paths:
        words: list[TimedWord] = []
        while path:
            choice, path = path
            words += reversed(choice.words)
        joined.append(Transcript(tuple(reversed(words)), score))
    return Transcript(joined[0].words, joined[0].score, tuple(joined[1:]))
