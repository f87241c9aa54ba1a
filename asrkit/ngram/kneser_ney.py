"""Interpolated modified Kneser-Ney estimation (Chen and Goodman, 1998)."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from asrkit.errors import UserError
from asrkit.jit import inlined
from asrkit.ngram.backoff import find_child
from asrkit.ngram.corpus import Corpus
from asrkit.ngram.counting import count_ngrams
from asrkit.ngram.model import BEGIN, MARKERS, NEVER, NgramModel, empty_arrays

FALLBACK_DISCOUNTS = np.array([0, 0.5, 1, 1.5])


def estimate(corpus: Corpus, order: int, prune: Sequence[int] = ()) -> NgramModel:
    """N-grams seen `prune[n - 1]` times or less are dropped; the last count also holds for higher orders."""
    if not corpus.counts.any():
        raise UserError(
            "no sentences are left for the language model; give text other than the dev transcripts"
        )
    limits = [[0, *prune][min(n, len(prune))] for n in range(1, order + 1)]
    levels = count_ngrams(corpus, [0, *limits[1:]])

    # Unlike a longer n-gram, a word may be kept although it is rare or absent.
    kept = (corpus.counts > limits[0]) | corpus.closed
    kept[: len(MARKERS)] = True
    unigrams, present = levels[0], corpus.counts > 0
    total = sum(piece.sum() for piece in unigrams.counts)
    for pieces in filter(None, (unigrams.counts, unigrams.children, unigrams.totals)):
        by_word = np.zeros(len(kept), np.int32)
        by_word[present] = np.concatenate(pieces)
        pieces[:] = [by_word[kept]]
    unigrams.words[:] = [np.flatnonzero(kept)]

    # The counts are laid out in the model's own arrays, and then turned into probabilities in place.
    sizes = [sum(map(len, level.words)) for level in levels]
    grams, contexts = empty_arrays(sizes)
    counts, totals = grams["log_prob"].view(np.int32), contexts["backoff"].view(np.int32)
    starts, word_numbers = np.cumsum([0, 1, *sizes]), np.cumsum(kept, dtype=np.int32) - 1
    totals[0], contexts["first"][:2] = total, (1, sizes[0])
    for level, start in zip(levels, starts[1:], strict=False):
        for piece in level.words:
            piece[:] = word_numbers[piece]
        _move(level.words, grams["key"][start:])
        _move(level.counts, counts[start:])
        _move(level.children, contexts["first"][start + 1 :])
        _move(level.totals, totals[start:])
    contexts["first"] = contexts["first"].cumsum(dtype=np.int32)

    lower = np.empty(len(contexts) - 1)  # each context's own probability, in full precision
    lower[0] = 1 / (sizes[0] - 1)  # uniform over all words but <s>
    for n, level in enumerate(levels):
        _interpolate(grams, contexts, counts, totals, lower, _discounts(level.histogram), *starts[n : n + 2])
    grams["log_prob"][BEGIN + 1], contexts["backoff"][0] = NEVER, 0
    return NgramModel(list(compress(corpus.words, kept)), sizes, grams, contexts)


def _move(pieces: list[np.ndarray], target: np.ndarray) -> None:
    while pieces:
        piece = pieces.pop(0)
        target[: len(piece)], target = piece, target[len(piece) :]


@inlined
def _interpolate(
    grams: np.ndarray,
    contexts: np.ndarray,
    counts: np.ndarray,
    totals: np.ndarray,
    lower: np.ndarray,
    discounts: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Finish the contexts from `start` to `stop`, all of one order, and the n-grams that extend them."""
    for parent in range(start, stop):
        children = range(contexts[parent].first, contexts[parent + 1].first)
        total, shorter, taken = totals[parent], np.int64(contexts[parent].suffix), 0.0
        for gram in children:
            taken += (counts[gram] - discounts[min(counts[gram], 3)]) / total
        backoff = 1 - taken  # what discounts and pruning set free
        contexts[parent].backoff = np.log(backoff)
        for gram in children:
            word = np.int64(grams[gram].key)
            suffix = find_child(grams, contexts, shorter, word) if shorter else word + 1 if parent else 0
            probability = (counts[gram] - discounts[min(counts[gram], 3)]) / total + backoff * lower[suffix]
            grams[gram].log_prob = np.log(probability)
            if gram < len(lower):
                lower[gram], contexts[gram].suffix = probability, suffix


def _discounts(histogram: np.ndarray) -> np.ndarray:
    """What is taken from a count of 0, 1, 2, and 3 or more."""
    seen = histogram[1:5]  # how many n-grams occur 1 to 4 times
    if not seen.all():
        return FALLBACK_DISCOUNTS
    times = np.arange(1, 4)
    discounts = times - (times + 1) * seen[0] / (seen[0] + 2 * seen[1]) * seen[1:] / seen[:-1]
    return np.append(0, discounts) if (discounts > 0).all() else FALLBACK_DISCOUNTS
