"""Timed words gathered into utterances that are fit to train on and to correct."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean

from asrkit.inference.transcript import TimedWord, Transcript

UNSPACED_STOPS = frozenset("。，、；！？")  # in text without spaces, these end what is timed as a word
PAUSE_SECONDS = 1.0  # so long a pause always ends an utterance
LONGEST_SECONDS = 20.0
PADDING_SECONDS = 0.3  # CTC marks each token briefly, so the speech begins before its first word's time


@dataclass(frozen=True)
class TimedUtterance:
    start: float  # in seconds
    end: float
    words: tuple[TimedWord, ...]

    @property
    def text(self) -> str:
        return " ".join(word.text for word in self.words)

    @property
    def score(self) -> float:
        """The mean confidence of its words, from 0 to 1."""
        return fmean(word.confidence for word in self.words)


@dataclass(frozen=True)
class CutTranscript(Transcript):
    """A transcript whose maker knows better than its pauses do where the utterances lie."""

    utterances: tuple[TimedUtterance, ...] = ()


def utterances_of(transcript: Transcript, seconds: float) -> Sequence[TimedUtterance]:
    """The utterances of a recording that is `seconds` long."""
    if isinstance(transcript, CutTranscript):
        return transcript.utterances
    return list(cut_utterances([transcript.words], 0, seconds)) if transcript else []


def cut_utterances(
    lines: Sequence[Sequence[TimedWord]], start: float, end: float
) -> Iterator[TimedUtterance]:
    """Successive lines of words, cut at their pauses and padded, but not beyond `start` and `end`."""
    groups = [group for line in lines for group in _split(line)]
    middles = [(before[-1].end + after[0].start) / 2 for before, after in pairwise(groups)]
    for words, (low, high) in zip(groups, pairwise([start, *middles, end]), strict=True):
        first, last = max(words[0].start - PADDING_SECONDS, low), min(words[-1].end + PADDING_SECONDS, high)
        yield TimedUtterance(round(first, 3), round(last, 3), tuple(words))


def _split(words: Sequence[TimedWord]) -> Iterator[Sequence[TimedWord]]:
    """End each piece at a long pause or, if it would grow too long, at the widest one in its last part."""
    longest, first = LONGEST_SECONDS - 2 * PADDING_SECONDS, 0

    def pause(index: int) -> float:
        return words[index].start - words[index - 1].end

    for index in range(1, len(words)):
        while (
            first < index and pause(index) < PAUSE_SECONDS and words[index].end - words[first].start > longest
        ):
            cut = max(range(first + (index - first) // 4 + 1, index + 1), key=pause)
            yield words[first:cut]
            first = cut
        if pause(index) >= PAUSE_SECONDS:
            yield words[first:index]
            first = index
    yield words[first:]
