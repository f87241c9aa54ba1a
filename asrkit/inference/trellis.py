"""The cheapest CTC path through a transcript that may leave out text, and pass over speech.

Each word has these states, in order:  gap, pause, token, blank, token, ..., token.  A gap takes any speech at
a price, and leads to any later gap for nothing. One more gap and pause follow the last word.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from asrkit.inference.anchors import find_anchors
from asrkit.jit import compiled

# The columns of a table of costs. UNKNOWN is the token of a word that cannot be spelt, EDGE is paid on the
# way into or out of a gap, and the model's tokens take the columns from TOKENS on.
GAP, PAUSE, BLANK, UNKNOWN, EDGE, TOKENS = range(6)
CHUNK_FRAMES = 512
MARGIN, REACH = 150, 1500  # in tokens: how far a chunk looks outside its anchors, and between two of them


class Trellis:
    def __init__(self, spellings: Sequence[Sequence[int]], borders: Sequence[float]) -> None:
        """`spellings` holds W words as columns; `borders` (W + 1,) prices a gap's edge before each."""
        self._lengths = np.array([*map(len, spellings), 0])
        self._written = np.fromiter((token for spelling in spellings for token in spelling), np.int32)
        sizes = np.maximum(2 * self._lengths + 1, 2)
        self.firsts = np.cumsum(sizes) - sizes  # each word's gap
        self.columns = np.full(sizes.sum(), BLANK, np.int32)
        self._offsets = np.cumsum(self._lengths) - self._lengths  # each word's first token
        tokens = np.repeat(self.firsts + 2 - 2 * self._offsets, self._lengths) + 2 * np.arange(
            len(self._written)
        )
        self.columns[self.firsts], self.columns[self.firsts + 1] = GAP, PAUSE
        self.columns[tokens] = self._written
        # A state follows itself, the one before it at `_tolls`, or the one that lies `_leaps` before it.
        self._tolls, self._leaps = (
            np.zeros(len(self.columns), np.float32),
            np.zeros(len(self.columns), np.int8),
        )
        self._tolls[self.firsts] = self._tolls[self.firsts + 1] = borders
        self._leaps[self.firsts[1:] + 1] = 2
        self._leaps[tokens[1:]] = np.diff(tokens) * (np.diff(self._written) != 0)

    def search(self, costs: Callable[[int, int], np.ndarray], heard: np.ndarray) -> np.ndarray:
        """The state (T,) of each frame. `costs(start, end)` is the table (end - start, C) of those frames.

        `heard` (T,) is the column of the token that begins in each frame, or 0. Only the scores between
        chunks are kept, and each chunk is run again on the way back, so no table grows with the recording.
        """
        onsets = np.flatnonzero(heard)
        rows, places = find_anchors(heard[onsets], self._written)
        frames, places = np.r_[-1, onsets[rows], len(heard)], np.r_[0, places, len(self._written)]
        spans = list(pairwise([*range(0, len(heard), CHUNK_FRAMES), len(heard)]))

        def run(span: tuple[int, int], states: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, ...]:
            first, last = np.searchsorted(frames, span)
            near = self._states_near(places[first - 1 : last + 1])
            known = np.searchsorted(states, near).clip(max=len(states) - 1)
            scores = np.where(states[known] == near, scores[known], np.inf)
            table = costs(*span)
            return near, *_forward(
                table, near, self.columns[near], self._tolls[near], self._leaps[near], scores
            )

        starts: list[tuple] = [(np.arange(2, dtype=np.int32), np.array([self._tolls[0], 0.0]))]
        for span in spans:
            starts.append(run(span, *starts[-1])[:2])
        states, scores = starts.pop()
        # The path ends in the last token, in the gap after it, or in the pause after that.
        state = states[-3:][np.argmin((scores + self._tolls[-1] * (states == self.firsts[-1]))[-3:])]
        path = np.zeros(len(heard), np.int32)
        for span in reversed(spans):
            states, _, sources = run(span, *starts.pop())
            at = np.searchsorted(states, state)
            for frame in reversed(range(*span)):
                path[frame], at = states[at], sources[frame - span[0], at]
            state = states[at]
        return path

    def owners(self, path: np.ndarray) -> np.ndarray:
        """The word (T,) of each frame of a path. A pause is shared between the words on its two sides."""
        words = np.searchsorted(self.firsts, path, "right") - 1
        others = np.flatnonzero(self.columns[path] != PAUSE)
        nearest = np.searchsorted((others[:-1] + others[1:]) / 2, np.arange(len(path)))
        return words[others[nearest]] if len(others) else words

    def _states_near(self, anchors: np.ndarray) -> np.ndarray:
        """The states, in order, of the words around and between these places in the transcript."""
        wide = np.flatnonzero(np.diff(anchors) > 2 * REACH)
        lows = np.r_[anchors[0] - MARGIN, anchors[wide + 1] - REACH]
        highs = np.r_[anchors[wide] + REACH, anchors[-1] + MARGIN]
        firsts = self.firsts[(np.searchsorted(self._offsets, lows) - 1).clip(min=0)]
        lasts = self.firsts[np.searchsorted(self._offsets, highs).clip(max=len(self.firsts) - 1)] + 2
        return np.unique(np.concatenate([*map(np.arange, firsts, lasts)])).astype(np.int32)


@compiled
def _forward(
    costs: np.ndarray,
    states: np.ndarray,
    columns: np.ndarray,
    tolls: np.ndarray,
    leaps: np.ndarray,
    scores: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The scores (S,) of `states` after the frames of `costs` (T, C), and whence (T, S) each was reached."""
    sources = np.empty((len(costs), len(states)), np.int32)
    old, new = scores.copy(), np.empty_like(scores)
    for frame in range(len(costs)):
        cost, gap = costs[frame], 0  # the cheapest gap so far
        for at in range(len(states)):
            column, leap, source = columns[at], leaps[at], at
            if column == GAP:
                source = gap = at if old[at] <= old[gap] else gap
            best = old[source]
            if at and states[at - 1] == states[at] - 1:
                score = old[at - 1] + (tolls[at] + cost[EDGE] if column <= PAUSE else 0)
                if score < best:
                    best, source = score, at - 1
            if 0 < leap <= at and states[at - leap] == states[at] - leap and old[at - leap] < best:
                best, source = old[at - leap], at - leap
            new[at], sources[frame, at] = best + cost[column], source
        old, new = new, old
    return old, sources
