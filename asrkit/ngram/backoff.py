"""Linking n-grams into a back-off model, and looking words up in it."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from asrkit.jit import inlined
from asrkit.ngram.model import BEGIN, END, UNKNOWN, NgramModel, empty_arrays


class Level(NamedTuple):
    """The n-grams of one order."""

    keys: np.ndarray  # sorted: (index of the prefix in the level below) * (vocabulary size) + last word
    log_probs: np.ndarray  # NaN for one that is listed only because it is the prefix of another
    backoffs: np.ndarray


def assemble(words: list[str], levels: Sequence[Level]) -> NgramModel:
    """The model with these n-grams; the first level holds every word."""
    counts = [len(level.keys) for level in levels]
    starts = np.cumsum([0, 1, *counts])
    grams, contexts = empty_arrays(counts)
    for order, level in enumerate(levels, 1):
        below, here = slice(*starts[order - 1 : order + 1]), slice(*starts[order : order + 2])
        grams["key"][here], grams["log_prob"][here] = level.keys % len(words), level.log_probs
        prefixes = np.arange(below.stop - below.start)
        contexts["first"][below] = here.start + np.searchsorted(level.keys, prefixes * len(words))
        if order < len(levels):
            contexts["backoff"][here] = level.backoffs
    contexts["first"][-1] = len(grams)
    _link(grams, contexts)
    return NgramModel(words, counts, grams, contexts)


def score_words(model: NgramModel, words: Sequence[int]) -> list[float]:
    """The log probability of each word of a sentence, given those before it."""
    _, context = advance(model.grams, model.contexts, 0, BEGIN)
    scores = []
    for word in words:
        score, context = advance(model.grams, model.contexts, context, word)
        scores.append(score)
    return scores


def score_sentences(model: NgramModel, sentences: Iterable[str]) -> list[float]:
    """The log probabilities that perplexity counts: those of the known words and of the sentence ends."""
    numbers = {word: number for number, word in enumerate(model.words)}
    scores = []
    for sentence in sentences:
        ids = [*(numbers.get(word, UNKNOWN) for word in sentence.split()), END]
        scores += [score for word, score in zip(ids, score_words(model, ids), strict=True) if word != UNKNOWN]
    return scores


def has_every_ngram(model: NgramModel, words: Sequence[int]) -> bool:
    """Whether the model scores these words without ever backing off."""
    order = len(model.counts)
    for start in range(max(len(words) - order, 0) + 1):
        gram = 0
        for word in words[start : start + order]:
            if not (gram := find_child(model.grams, model.contexts, gram, word)):
                return False
    return True


@inlined
def lower_bound(records: np.ndarray, low: int, high: int, key: int) -> int:
    """The first index from `low` to `high` whose record's key is at least `key`."""
    while low < high:
        middle = (low + high) >> 1
        smaller = records[middle].key < key
        low = middle + 1 if smaller else low
        high = high if smaller else middle
    return low


@inlined
def find_child(records: np.ndarray, parents: np.ndarray, parent: int, key: int) -> int:
    """The child with this key in a tree that is numbered breadth first, or 0."""
    stop = np.int64(parents[parent + 1].first)
    child = lower_bound(records, np.int64(parents[parent].first), stop, key)
    return child if child < stop and records[child].key == key else 0


@inlined
def advance(grams: np.ndarray, contexts: np.ndarray, context: int, word: int) -> tuple[float, int]:
    """The log probability of a word in a context, and the context after it."""
    log_prob, found = 0.0, False
    while True:
        gram = find_child(grams, contexts, context, word) if context else word + 1
        if not found:
            found = gram > 0
            log_prob += grams[gram].log_prob if found else contexts[context].backoff
        if 0 < gram < len(contexts) - 1:
            return log_prob, gram
        if context == 0:
            return log_prob, 0
        context = contexts[context].suffix


@inlined
def _link(grams: np.ndarray, contexts: np.ndarray) -> None:
    """Fill in where each context backs off to, and the probabilities that are missing."""
    for parent in range(1, len(contexts) - 1):
        for gram in range(contexts[parent].first, min(contexts[parent + 1].first, len(contexts) - 1)):
            log_prob, suffix = advance(
                grams, contexts, np.int64(contexts[parent].suffix), np.int64(grams[gram].key)
            )
            contexts[gram].suffix = suffix
            if np.isnan(grams[gram].log_prob):
                grams[gram].log_prob = contexts[parent].backoff + log_prob
