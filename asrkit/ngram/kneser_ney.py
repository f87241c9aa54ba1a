"""Interpolated modified Kneser-Ney estimation (Chen and Goodman, 1998)."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np

from asrkit.errors import UserError
from asrkit.ngram.backoff import Level, assemble
from asrkit.ngram.model import BEGIN, END, MARKERS, NEVER, NgramModel

MAX_WORDS = 400_000_000  # so that 32 bits can number the n-grams of every order
FALLBACK_DISCOUNTS = np.array([0, 0.5, 1, 1.5])


class Corpus(NamedTuple):
    words: list[str]
    ids: np.ndarray  # all sentences in a row, each between BEGIN and END


class _Counted(NamedTuple):
    keys: np.ndarray  # as in a Level
    counts: np.ndarray
    suffixes: np.ndarray  # the index, in the level below, of each n-gram without its first word


def number_words(sentences: Iterable[str]) -> Corpus:
    numbers = defaultdict(count(len(MARKERS)).__next__, zip(MARKERS, count()))
    ids = array("i")
    for sentence in sentences:
        ids.fromlist([BEGIN, *map(numbers.__getitem__, sentence.split()), END])
        if len(ids) > MAX_WORDS:
            raise UserError(
                f"more than {MAX_WORDS:,} words of language model text; use less, or an ARPA file"
            )
    return Corpus(list(numbers), np.frombuffer(ids, np.int32))


def estimate(corpus: Corpus, order: int, prune: Sequence[int] = ()) -> NgramModel:
    """N-grams seen `prune[n - 1]` times or less are dropped; the last count also holds for higher orders."""
    if not len(corpus.ids):
        raise UserError(
            "no sentences are left for the language model; give text other than the dev transcripts"
        )
    size = len(corpus.words)
    counted = _count(corpus.ids, size, order)
    limits = [0, *prune]
    kept = [level.counts > limits[min(n, len(prune))] for n, level in enumerate(counted, 1)]
    kept[0][: len(MARKERS)] = True
    words = [word for word, keep in zip(corpus.words, kept[0], strict=True) if keep]
    word_numbers = np.cumsum(kept[0]) - 1

    levels: list[Level] = []
    lower = np.array([1 / (len(words) - 1)])  # uniform over all words but <s>
    kept_below = np.array([True])
    for n, (level, keep) in enumerate(zip(counted, kept, strict=True), 1):
        counts = level.counts
        if n < order:
            # Lower orders count the different words before an n-gram, unless it begins with <s>.
            before = np.bincount(counted[n].suffixes, minlength=len(counts))
            counts = np.where(before > 0, before, counts)
        if n == 1:
            counts[BEGIN] = 0
        prefixes, last_words = np.divmod(level.keys, size)
        totals = np.bincount(prefixes, counts, len(lower))
        own = keep * (counts - _discounts(counts)[np.minimum(counts, 3)]) / totals[prefixes]
        backoffs = 1 - np.bincount(prefixes, own, len(lower))  # what discounts and pruning set free
        lower = own + backoffs[prefixes] * lower[level.suffixes]
        if levels:
            levels[-1] = levels[-1]._replace(backoffs=np.log(backoffs[kept_below]))
        keys = (np.cumsum(kept_below) - 1)[prefixes[keep]] * len(words) + word_numbers[last_words[keep]]
        levels.append(Level(keys, np.log(lower[keep]), np.empty(0)))
        kept_below = keep
    levels[0].log_probs[BEGIN] = NEVER
    return assemble(words, levels)


def _count(ids: np.ndarray, size: int, order: int) -> list[_Counted]:
    levels = [_Counted(np.arange(size), np.bincount(ids, minlength=size), np.zeros(size, np.int32))]
    ends = np.arange(len(ids), dtype=np.int32)  # the positions at which an n-gram of the current order ends
    numbers = ids  # by position, that n-gram's index in its level
    for _ in range(1, order):
        ends = ends[ids[ends] != END] + 1
        keys = numbers[ends - 1].astype(np.int64) * size + ids[ends]
        by_key = keys.argsort()
        keys, positions = keys[by_key], ends[by_key]
        new = np.diff(keys, prepend=-1) != 0
        firsts = np.flatnonzero(new)
        levels.append(_Counted(keys[firsts], np.diff(firsts, append=len(keys)), numbers[positions[firsts]]))
        numbers = np.empty_like(ids)
        numbers[positions] = np.cumsum(new, dtype=np.int32) - 1
    return levels


def _discounts(counts: np.ndarray) -> np.ndarray:
    """What is taken from a count of 0, 1, 2, and 3 or more."""
    seen = np.bincount(np.minimum(counts, 5), minlength=5)[1:5]  # how many n-grams occur 1 to 4 times
    if not seen.all():
        return FALLBACK_DISCOUNTS
    times = np.arange(1, 4)
    discounts = times - (times + 1) * seen[0] / (seen[0] + 2 * seen[1]) * seen[1:] / seen[:-1]
    return np.append(0, discounts) if (discounts > 0).all() else FALLBACK_DISCOUNTS
