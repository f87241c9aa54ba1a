"""Word times for a known transcript of any length, which may hold more or less than was said."""

import re
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import groupby, pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from asrkit.errors import UserError
from asrkit.inference.frames import PAUSE_SECONDS, Frames
from asrkit.inference.transcript import TimedWord
from asrkit.inference.trellis import GAP, TOKENS, UNKNOWN, Trellis
from asrkit.inference.utterances import UNSPACED_STOPS, CutTranscript, TimedUtterance, cut_utterances
from asrkit.text.normalizer import normalize
from asrkit.text.tags import without_tags
from asrkit.tokenizer import WORD_START

if TYPE_CHECKING:
    from asrkit.inference.recognizer import Audio, Recognizer
    from asrkit.inference.teachers.ctc import CtcTeacher

MAX_CHARACTERS = 5_000_000  # about 100 hours of speech
WORD = re.compile(rf"\S+?(?:[{''.join(UNSPACED_STOPS)}]+[”」』）]*|(?!\S))")

# What a gap's edge costs after a line, beside punctuation and between plain words; frames.py has the scale.
LINE_COST, CLAUSE_COST, WORD_COST = 5.0, 10.0, 20.0
VERBATIM_COST = 1e6  # so high that only what cannot fit is left out
UNKNOWN_SECONDS = 1.0  # the most for each character of a word that the model cannot spell


class Unplaced(NamedTuple):
    line: int  # counted from 1
    text: str


@dataclass(frozen=True)
class Alignment(CutTranscript):
    """The words that were found, and what was left out of the transcript and of the recording."""

    unplaced: tuple[Unplaced, ...] = ()
    untranscribed: tuple[tuple[float, float], ...] = ()  # from and to, in seconds


class _Word(NamedTuple):
    text: str  # as it is written
    line: int
    tokens: tuple[int, ...]  # none if the model cannot spell it


def align(
    recognizer: "Recognizer | CtcTeacher", audio: "Audio", text: str, *, verbatim: bool = False
) -> Alignment:
    """The words of `text` that were spoken, as they are written there, with their times.

    With `verbatim`, the text is taken to be just what was said, however badly it seems to fit.
    """
    words, tokens = _read_words(recognizer, text), recognizer.tokenizer.tokens
    used = sorted({token for word in words for token in word.tokens})
    column = {token: TOKENS + index for index, token in enumerate(used)}
    borders = [LINE_COST, *(_border(*pair) for pair in pairwise(words)), LINE_COST]
    if verbatim:
        borders = [VERBATIM_COST] * len(borders)
    trellis = Trellis([[column[token] for token in word.tokens] or [UNKNOWN] for word in words], borders)
    with tempfile.TemporaryFile() as file:
        frames = Frames(recognizer.segments(audio), tokens, used, file)
        path = trellis.search(frames.costs, frames.heard)
        columns = trellis.columns[path]
        scores = frames.log_probs(columns)
    placed, loose = _place(words, frames, trellis.owners(path), columns, scores, verbatim)
    if not placed:
        raise UserError(
            f"none of the transcript's {len(words):,} words was found in the recording; "
            "check that the two belong together, or insist with --verbatim"
        )
    runs = groupby(range(len(words)), lambda index: 0 if index in placed else words[index].line)
    unplaced = [Unplaced(line, " ".join(words[index].text for index in run)) for line, run in runs if line]
    starts, ends = frames.starts[loose], frames.ends[loose]
    return Alignment(
        words=tuple(placed.values()),
        score=float(scores.sum()),
        utterances=tuple(_cut(words, placed, starts, ends, frames.seconds)),
        unplaced=tuple(unplaced),
        untranscribed=tuple(_stretches(placed, starts, ends)),
    )


def _read_words(recognizer: "Recognizer | CtcTeacher", text: str) -> list[_Word]:
    if len(text) > MAX_CHARACTERS:
        raise UserError(f"the transcript is longer than {MAX_CHARACTERS:,} characters; split it")
    tokenizer, rules = recognizer.tokenizer, recognizer.info.normalizer
    keeps_tags = rules.startswith("none")  # there, brackets may be letters

    @cache
    def spell(word: str) -> tuple[int, ...] | None:
        if not (spoken := normalize(word, rules)):
            return None
        if re.search(r"\d", spoken) and not all(tokenizer.spellings(spoken.split())):
            return ()  # the letters of "21st" say little about its sound
        return tuple(token for token in tokenizer.encode(spoken) if tokenizer.tokens[token] != WORD_START)

    words = [
        _Word(word, number, tokens)
        for number, line in enumerate(text.splitlines(), 1)
        for word in WORD.findall(line if keeps_tags else without_tags(line))
        if (tokens := spell(word)) is not None
    ]
    if not words:
        raise UserError("the transcript holds no words")
    if not any(word.tokens for word in words):
        sample = " ".join(word.text for word in words[:5])
        raise UserError(f"the model cannot spell {sample:.200}; write that as it is spoken, in its alphabet")
    return words


def _border(before: _Word, after: _Word) -> float:
    if before.line != after.line:
        return LINE_COST
    return WORD_COST if before.text[-1].isalnum() and after.text[0].isalnum() else CLAUSE_COST


def _place(
    words: list[_Word],
    frames: Frames,
    owners: np.ndarray,
    columns: np.ndarray,
    scores: np.ndarray,
    verbatim: bool,
) -> tuple[dict[int, TimedWord], np.ndarray]:
    """The words on a path by their index, and which frames (T,) hold speech that none accounts for.

    The path gives each frame's word (T,), its column (T,) and the log-probability (T,) of that.
    """
    placed, heard_lines, loose = {}, set(), frames.speech & (columns == GAP)
    bounds = np.searchsorted(owners, np.arange(len(words) + 1))
    for index in np.flatnonzero(np.diff(bounds)).tolist():
        word, own = words[index], np.arange(bounds[index], bounds[index + 1])
        speech, kind = frames.speech[own], columns[own]
        sounded = own[kind >= TOKENS if word.tokens else speech & (kind == UNKNOWN)]
        if not len(sounded):
            continue
        start, end = float(frames.starts[sounded[0]]), float(frames.ends[sounded[-1]])
        if word.tokens:  # speech that the path takes for silence counts against the word
            confidence = np.exp(scores[own[(kind >= TOKENS) | (speech & (kind != GAP))]].mean())
            placed[index] = TimedWord(word.text, start, end, float(confidence))
        elif end - start > UNKNOWN_SECONDS * (len(word.text) + 1):
            loose[sounded] = True
        elif np.count_nonzero(frames.heard[sounded]) > 1:
            placed[index] = TimedWord(word.text, start, end, 0.0)
        if verbatim or frames.speech[sounded].any():
            heard_lines.add(word.line)
    # A heading such as "I" is cheaper to force into a pause than to skip.
    return {index: word for index, word in placed.items() if words[index].line in heard_lines}, loose


def _cut(
    words: list[_Word], placed: dict[int, TimedWord], starts: np.ndarray, ends: np.ndarray, seconds: float
) -> Iterator[TimedUtterance]:
    """Utterances that keep clear of the untranscribed frames, which have these starts and ends."""
    starts, ends = np.r_[starts, np.inf], np.r_[-np.inf, ends]
    for count, passage in groupby(placed, lambda index: np.searchsorted(starts, placed[index].start)):
        lines = list(_lines(words, placed, list(passage)))
        low, high = (ends[count] + lines[0][0].start) / 2, (starts[count] + lines[-1][-1].end) / 2
        yield from cut_utterances(lines, max(float(low), 0.0), min(float(high), seconds))


def _stretches(
    placed: dict[int, TimedWord], starts: np.ndarray, ends: np.ndarray
) -> list[tuple[float, float]]:
    """From the first to the last of the frames between each two words."""
    following = np.searchsorted([word.start for word in placed.values()], starts)
    _, firsts, counts = np.unique(following, return_index=True, return_counts=True)
    return list(zip(starts[firsts].tolist(), ends[firsts + counts - 1].tolist(), strict=True))


def _lines(words: list[_Word], placed: dict[int, TimedWord], indices: list[int]) -> Iterator[list[TimedWord]]:
    """A line that ends where the speaker runs on, as wrapped text does, is joined to the next."""
    line = [placed[indices[0]]]
    for before, index in pairwise(indices):
        if words[before].line != words[index].line and placed[index].start - line[-1].end >= PAUSE_SECONDS:
            yield line
            line = []
        line.append(placed[index])
    yield line
