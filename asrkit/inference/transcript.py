"""What a recogniser returns."""

from dataclasses import dataclass, replace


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
    tags: tuple[str, ...] = ()  # those that a grammar gives the words, in order
    rejected: bool = False  # nothing in the audio was a sentence of the grammar, so there are no words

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
        chosen: list[Transcript] = []
        while path:
            choice, path = path
            chosen.append(choice)
        words = tuple(word for each in reversed(chosen) for word in each.words)
        tags = tuple(tag for each in reversed(chosen) for tag in each.tags)
        joined.append(Transcript(words, score, (), tags, not words and any(each.rejected for each in chosen)))
    return replace(joined[0], alternatives=tuple(joined[1:]))
