"""Counting in batches, and limits on the vocabulary."""

import tracemalloc
from collections import Counter

import numpy as np
import pytest

from asrkit.config import LMConfig
from asrkit.decoding.lm_source import prepare_lm
from asrkit.errors import UserError
from asrkit.ngram import corpus, counting, model
from asrkit.ngram.corpus import number_words
from asrkit.ngram.kneser_ney import estimate


def sentences(count, words=150):
    rng = np.random.default_rng(0)
    return [" ".join(f"w{word}" for word in rng.zipf(1.3, rng.integers(0, 9)) % words) for _ in range(count)]


def assert_same(one, other):
    assert (one.words, one.counts) == (other.words, other.counts)
    assert np.array_equal(one.grams, other.grams) and np.array_equal(one.contexts, other.contexts)


@pytest.mark.parametrize("order", range(1, 6))
@pytest.mark.parametrize("prune", [[], [0, 0, 1], [2, 2, 3]])
def test_batches_chunks_and_short_keys_change_nothing(order, prune, monkeypatch):
    text, prune = sentences(400), prune[:order]
    whole = estimate(number_words(text), order, prune)
    monkeypatch.setattr(corpus, "CHUNK_WORDS", 50)
    monkeypatch.setattr(counting, "BATCH_ROWS", 1)
    monkeypatch.setattr(counting, "MAX_KEY", 1000)
    assert_same(estimate(number_words(text), order, prune), whole)

    lines = [("<s>", *sentence.split(), "</s>") for sentence in text]
    for n, size in enumerate(whole.counts, 1):
        seen = Counter(line[i : i + n] for line in lines for i in range(len(line) - n + 1))
        limit = prune[min(n, len(prune)) - 1] if prune else 0
        assert size == sum(count > limit for count in seen.values()) + (n == 1)  # and <unk>


def test_counting_takes_less_memory_than_the_text(monkeypatch):
    monkeypatch.setattr(corpus, "CHUNK_WORDS", 10_000)
    monkeypatch.setattr(counting, "BATCH_ROWS", 10_000)
    line, lines = " ".join(f"w{word}" for word in range(100)), 5000
    estimate(number_words([line]), 4)  # compiles
    tracemalloc.start()
    try:
        estimate(number_words([line] * lines), 4)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 2 * 100 * lines  # bytes


def test_words_beyond_the_vocabulary_count_as_unknown():
    text = sentences(400)
    limited = prepare_lm(LMConfig(vocabulary=20), text, "none")
    counts = Counter(" ".join(text).split())
    kept = limited.words[3:]
    assert [counts[word] for word in kept] == sorted(counts.values(), reverse=True)[:20]
    masked = [" ".join(word if word in kept else "<unk>" for word in line.split()) for line in text if line]
    assert_same(limited, estimate(number_words(masked).with_words(limited.words), 3))
    assert len(prepare_lm(LMConfig(vocabulary=10**6), text, "none").words) == len(counts) + 3


@pytest.mark.parametrize(
    ("module", "limit", "message"), [(corpus, "MAX_WORDS", "use less"), (model, "MAX_NGRAMS", "prune")]
)
def test_more_than_32_bits_can_number_is_refused(module, limit, message, monkeypatch):
    monkeypatch.setattr(module, limit, 100)
    with pytest.raises(UserError, match=message):
        estimate(number_words(sentences(100)), 3)
