"""A recording as alignment sees it: each frame's time, what was heard there, and what each state costs."""

from collections.abc import Iterable, Sequence
from typing import IO

import numpy as np

from asrkit.inference.segments import Segment
from asrkit.inference.trellis import BLANK, CHUNK_FRAMES, EDGE, GAP, PAUSE, TOKENS, UNKNOWN
from asrkit.tokenizer import WORD_START

# Costs are natural logarithms, counted from each frame's likeliest token.
MAX_COST = 8.0  # a model can be sure and wrong
SPEECH_COST = 2.5  # of a frame of speech in a gap
UNKNOWN_SHARE = 1.1  # of that, in a word that cannot be spelt: a gap beside it must get the speech
NO_PAUSE_COST = 8.0  # on top, for a gap's edge where the speaker did not pause
HESITATION_COST = 0.5  # of a frame of a pause inside a word
PAUSE_SECONDS = 0.2


class Frames:
    """The model's output for a recording. A few numbers a frame stay in memory, and the rest go to `file`."""

    def __init__(
        self, segments: Iterable[Segment], tokens: Sequence[str], used: list[int], file: IO[bytes]
    ) -> None:
        """`used` lists the tokens that get a column."""
        # The mark between two words may lie anywhere in the pause between them, so it counts as silence.
        soundless = [index for index, token in enumerate(tokens) if index == 0 or token == WORD_START]
        column = np.full(len(tokens), UNKNOWN, np.int32)
        column[soundless], column[used] = 0, TOKENS + np.arange(len(used))
        self._file, self._width, self.seconds = file, TOKENS + len(used), 0.0
        parts: list[tuple] = [(np.zeros(0), np.zeros(0), np.zeros(0, np.float32), np.zeros(0, np.int32))]
        for segment in segments:
            edges = np.round(segment.start + np.arange(len(segment.log_probs) + 1) * segment.frame_seconds, 3)
            self.seconds = round(segment.end, 3)
            log_probs = segment.log_probs[: (edges[:-1] < self.seconds).sum(), : len(tokens)]
            edges = edges[: len(log_probs) + 1].clip(max=self.seconds)
            table = np.zeros((len(log_probs), self._width), np.float16)
            table[:, PAUSE] = np.logaddexp.reduce(log_probs[:, soundless], axis=1)
            table[:, BLANK], table[:, TOKENS:] = log_probs[:, 0], log_probs[:, used]
            best, likeliest = np.maximum(log_probs.max(1), table[:, PAUSE]), column[log_probs.argmax(1)]
            if not segment.audible:
                table[:, :TOKENS], table[:, TOKENS:], best[:], likeliest[:] = 0, -np.inf, 0, 0
            file.write(table.tobytes())
            parts.append((edges[:-1], edges[1:], best, likeliest))
        self.starts, self.ends, self._best, likeliest = map(np.concatenate, zip(*parts, strict=True))
        self.speech = likeliest != 0
        self.heard = likeliest * (np.diff(likeliest, prepend=0) != 0)
        before = np.maximum.accumulate(np.where(self.speech, self.ends, -np.inf))
        after = np.minimum.accumulate(np.where(self.speech, self.starts, np.inf)[::-1])[::-1]
        self._paused = after - before >= PAUSE_SECONDS

    def costs(self, start: int, end: int) -> np.ndarray:
        """The table (end - start, C) that `Trellis.search` takes."""
        costs = (self._best[start:end, None] - self._table(start, end)).clip(0, MAX_COST)
        paused = self._paused[start:end]
        costs[:, GAP] = np.minimum(costs[:, PAUSE], SPEECH_COST)
        costs[:, UNKNOWN] = UNKNOWN_SHARE * costs[:, GAP] + HESITATION_COST * paused
        costs[:, BLANK] += HESITATION_COST * paused
        costs[:, EDGE] = NO_PAUSE_COST * ~paused
        return costs

    def log_probs(self, columns: np.ndarray) -> np.ndarray:
        """The log-probability (T,) of one column in each frame."""
        scores = np.zeros(len(columns))
        for start in range(0, len(columns), CHUNK_FRAMES):
            own = columns[start : start + CHUNK_FRAMES]
            scores[start : start + len(own)] = self._table(start, start + len(own))[np.arange(len(own)), own]
        return scores.clip(-100, 0)

    def _table(self, start: int, end: int) -> np.ndarray:
        self._file.seek(2 * self._width * start)
        data = self._file.read(2 * self._width * (end - start))
        return np.frombuffer(data, np.float16).reshape(-1, self._width)
