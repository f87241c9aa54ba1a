"""Linear interpolation of two models as one back-off model (Stolcke, 2002).

Each n-gram that either model lists gets exactly the mixed probability. The others back off, with weights that
make every context sum to 1.
"""

from collections.abc import Iterable

import numpy as np

from asrkit.jit import inlined
from asrkit.ngram.backoff import advance, score_sentences
from asrkit.ngram.model import BEGIN, NEVER, NgramModel, empty_arrays

WEIGHTS = np.arange(1, 100) / 100  # neither model is ever left out, since a dev set is only a sample
LEAST_MASS = 1e-6  # what is left of 1 cannot be told more finely from 32-bit logarithms


def best_weight(first: NgramModel, second: NgramModel, sentences: Iterable[str]) -> float:
    """The second model's share that gives these sentences the lowest perplexity; half if there are none."""
    sentences = [sentence for sentence in sentences if sentence.strip()]
    if not sentences:
        return 0.5
    one, other = (np.exp(score_sentences(model, sentences)) for model in (first, second))
    return float(max(WEIGHTS, key=lambda weight: np.log((1 - weight) * one + weight * other).sum()))


def mix(first: NgramModel, second: NgramModel, weight: float) -> NgramModel:
    """The models have the same words and order, and `weight` is the second one's share."""
    assert (first.words, len(first.counts)) == (second.words, len(second.counts))
    # Room for the case that they share no n-gram. Pages that are never written take no memory.
    grams, contexts = empty_arrays([a + b for a, b in zip(first.counts, second.counts, strict=True)])
    places = np.zeros((len(contexts), 2), np.int32)
    contexts["first"][0], start, stop, counts = 1, 0, 1, []
    for n in range(1, len(first.counts) + 1):
        arrays = first.grams, first.contexts, second.grams, second.contexts
        _merge(*arrays, weight, grams, contexts, places, start, stop, n == len(first.counts))
        start, stop = stop, int(contexts["first"][stop])
        counts.append(stop - start)
    grams, contexts = grams[:stop], contexts[: start + 1]
    grams["log_prob"][BEGIN + 1] = NEVER
    _back_off(grams, contexts)
    return NgramModel(first.words, counts, grams, contexts)


@inlined
def _merge(
    grams_a: np.ndarray,
    contexts_a: np.ndarray,
    grams_b: np.ndarray,
    contexts_b: np.ndarray,
    weight: float,
    grams: np.ndarray,
    contexts: np.ndarray,
    places: np.ndarray,
    start: int,
    stop: int,
    highest: bool,
) -> None:
    """List the n-grams that extend the contexts from `start` to `stop`.

    `places` holds each context's number in the two models. Where a model lacks it, that is the complement (~)
    of the shorter context that stands in for it.
    """
    gram = contexts[start].first
    for parent in range(start, stop):
        at_a, a, stop_a = _extensions(contexts_a, places[parent, 0])
        at_b, b, stop_b = _extensions(contexts_b, places[parent, 1])
        while a < stop_a or b < stop_b:
            in_a = a < stop_a and (b == stop_b or grams_a[a].key <= grams_b[b].key)
            in_b = b < stop_b and (a == stop_a or grams_b[b].key <= grams_a[a].key)
            word = np.int64(grams_a[a].key if in_a else grams_b[b].key)
            log_a, next_a = (
                (grams_a[a].log_prob + 0.0, a) if in_a else advance(grams_a, contexts_a, at_a, word)
            )
            log_b, next_b = (
                (grams_b[b].log_prob + 0.0, b) if in_b else advance(grams_b, contexts_b, at_b, word)
            )
            grams[gram].key = word
            grams[gram].log_prob = np.log((1 - weight) * np.exp(log_a) + weight * np.exp(log_b))
            if not highest:
                places[gram, 0], places[gram, 1] = next_a if in_a else ~next_a, next_b if in_b else ~next_b
            a, b, gram = a + in_a, b + in_b, gram + 1
        contexts[parent + 1].first = gram


@inlined
def _extensions(contexts: np.ndarray, place: int) -> tuple[np.int64, np.int64, np.int64]:
    """The context of one of `places`, and the range of the n-grams to take from it."""
    if place < 0:
        return np.int64(~place), np.int64(0), np.int64(0)
    return np.int64(place), np.int64(contexts[place].first), np.int64(contexts[place + 1].first)


@inlined
def _back_off(grams: np.ndarray, contexts: np.ndarray) -> None:
    """Fill in where each context backs off to, and its weight. Shorter contexts come first."""
    for parent in range(1, len(contexts) - 1):
        left, left_below, shorter = 1.0, 1.0, np.int64(contexts[parent].suffix)
        for gram in range(contexts[parent].first, contexts[parent + 1].first):
            log_prob, suffix = advance(grams, contexts, shorter, np.int64(grams[gram].key))
            left -= np.exp(np.float64(grams[gram].log_prob))
            left_below -= np.exp(log_prob)
            if gram < len(contexts) - 1:
                contexts[gram].suffix = suffix
        contexts[parent].backoff = np.log(max(left, LEAST_MASS**2) / max(left_below, LEAST_MASS))
