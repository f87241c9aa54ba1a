"""Counting n-grams a few first words at a time, so that only those that survive pruning stay in memory.

Each batch gathers a row for every place where one of its words stands: the word before, the word, and those
after. Sorted, the rows of an n-gram lie together, and tell both its count and how many words precede it.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from asrkit.jit import compiled
from asrkit.ngram.corpus import Corpus
from asrkit.ngram.model import BEGIN, END

BATCH_ROWS = 1 << 21  # or as many as the commonest word has
MAX_KEY = 2**63 - 1


class Counted(NamedTuple):
    """The n-grams of one order that pruning keeps, in sorted order and in pieces, one for each batch."""

    words: list[np.ndarray]  # the last of each
    counts: list[np.ndarray]  # below the highest order, of the different words before it, unless that is none
    children: list[np.ndarray]  # how many kept n-grams extend it
    totals: list[np.ndarray]  # the summed counts of all that extend it
    histogram: np.ndarray  # how many n-grams, kept or not, have a count of 0, 1, 2, 3, 4 and more


def count_ngrams(corpus: Corpus, limits: Sequence[int]) -> list[Counted]:
    """An order for each limit. N-grams seen that often or less are dropped."""
    order, size = len(limits), len(corpus.words)
    levels = [Counted([], [], [], [], np.zeros(6, np.int64)) for _ in limits]
    for low, high in _batches(corpus.counts):
        rows = _sorted_rows(corpus, low, high, order)
        starts = stops = np.empty(0, np.int64)  # the rows of each kept n-gram of the order below
        for n, (level, limit) in enumerate(zip(levels, limits, strict=True), 1):
            seen, counts = _tally(rows, n, size, level.histogram)
            kept = np.flatnonzero(seen > limit)
            level.words.append(rows[kept, n])
            level.counts.append(counts[kept])
            if n > 1:
                children = np.searchsorted(kept, stops) - np.searchsorted(kept, starts)
                sums = np.append(np.int32(0), counts.cumsum(dtype=np.int32))
                levels[n - 2].children.append(children.astype(np.int32))
                levels[n - 2].totals.append(sums[stops] - sums[starts])
            starts, stops = kept, kept + seen[kept]
        del rows
    return levels


def _batches(counts: np.ndarray) -> Iterator[tuple[int, int]]:
    """Ranges of words. Real text makes a few dozen at most, since its commonest word grows with it."""
    before, room, low = np.append(0, counts.cumsum()), max(BATCH_ROWS, counts.max()), 0
    while low < len(counts):
        high = int(np.searchsorted(before, before[low] + room, "right")) - 1
        yield low, high
        low = high


def _sorted_rows(corpus: Corpus, low: int, high: int, order: int) -> np.ndarray:
    """(places, 1 + order), sorted by all columns but the first. END repeats after a sentence."""
    rows, filled = np.empty((corpus.counts[low:high].sum(), 1 + order), np.int32), 0
    for chunk in corpus.chunks():
        places = np.flatnonzero((chunk >= low) & (chunk < high))
        _gather(chunk, places, rows[filled:])
        filled += len(places)
    keys, size = rows[:, 1].astype(np.int64) - low, len(corpus.words)
    for column in rows.T[2:]:
        if keys.max(initial=0) >= MAX_KEY // size:
            keys = np.unique(keys, return_inverse=True)[1]  # their ranks sort alike, and are smaller
        keys *= size
        keys += column
    keys = keys.argsort()
    return rows.take(keys, axis=0)


@compiled
def _gather(chunk: np.ndarray, places: np.ndarray, rows: np.ndarray) -> None:
    for row, place in enumerate(places):
        rows[row, 0] = chunk[place - 1]
        for column in range(1, rows.shape[1]):
            rows[row, column] = chunk[place]
            place += chunk[place] != END


@compiled
def _tally(rows: np.ndarray, n: int, size: int, histogram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """At the first row of each n-gram, how often it is seen and its Kneser-Ney count. Zero elsewhere."""
    seen, counts = np.zeros(len(rows), np.int32), np.zeros(len(rows), np.int32)
    last_preceded = np.full(size, -1, np.int32)  # by word, the n-gram that it last stood before
    start, highest = 0, n == rows.shape[1] - 1
    for row in range(len(rows)):
        for column in range(1, n + 1):
            if rows[row, column] != rows[start, column]:
                start = row
        if n > 1 and rows[row, n - 1] == END:
            continue
        seen[start] += 1
        if rows[row, 1] == BEGIN:
            counts[start] += n > 1  # <s> itself is never predicted
        elif highest or last_preceded[rows[row, 0]] != start:
            counts[start] += 1
            last_preceded[rows[row, 0]] = start
    for row in range(len(rows)):
        histogram[min(counts[row], 5)] += seen[row] > 0
    return seen, counts
