import math
from dataclasses import replace

import numpy as np
import pytest

from asrkit.config import LMConfig
from asrkit.decoding.lm_source import count_known_sentences, prepare_lm
from asrkit.errors import UserError
from asrkit.ngram.backoff import has_every_ngram, score_sentences, score_words
from asrkit.ngram.corpus import commonest, number_words
from asrkit.ngram.kneser_ney import estimate
from asrkit.ngram.mixing import best_weight, mix
from asrkit.ngram.model import BEGIN, END

LONG = "a sentence that is much too long to recur by chance"


def sentences(count, seed, shift=0):
    """Texts with another `shift` favour other words."""
    rng = np.random.default_rng(seed)
    rows = (rng.zipf(1.5, rng.integers(1, 7)) % 30 + shift for _ in range(count))
    return [" ".join(f"w{word}" for word in row) for row in rows]


def two_models(order, limit=None):
    texts = number_words(sentences(300, 0)), number_words(sentences(60, 1, shift=5))
    words = commonest(texts[0].frequencies() + texts[1].frequencies(), limit)
    return estimate(texts[0].with_words(words), order, [0, 0, 1][:order]), estimate(
        texts[1].with_words(words), order
    )


@pytest.fixture
def config(tmp_path):
    def config(lines, **settings):
        (tmp_path / "text.txt").write_text("\n".join(lines))
        return LMConfig(text=str(tmp_path / "text.txt"), **settings)

    return config


@pytest.mark.parametrize("order", range(1, 6))
@pytest.mark.parametrize("limit", [None, 2])  # with two words, some contexts list every word
def test_listed_ngrams_are_mixed_exactly_and_every_context_sums_to_one(order, limit):
    first, second = two_models(order, limit)
    mixed, exact = mix(first, second, 0.3), 0
    assert mixed.is_sound()
    for sentence in sentences(4, 0) + sentences(4, 1, shift=5) + sentences(4, 2, shift=3):
        ids = [mixed.words.index(word) if word in mixed.words else 0 for word in sentence.split()]
        for history in (ids[:length] for length in range(len(ids) + 1)):
            a, b, both = (
                np.exp([score_words(model, [*history, word])[-1] for word in range(len(mixed.words))])
                for model in (first, second, mixed)
            )
            assert both.sum() == pytest.approx(1, abs=1e-5) and both[BEGIN] < 1e-90
            for word in range(END, len(mixed.words)):
                gram = [BEGIN, *history, word][-order:]
                listed = has_every_ngram(first, gram) or has_every_ngram(second, gram)
                assert has_every_ngram(mixed, gram) == listed
                if listed:
                    exact += 1
                    assert both[word] == pytest.approx(0.7 * a[word] + 0.3 * b[word], rel=1e-5)
    assert exact > 30


def test_a_model_mixed_with_itself_is_the_same():
    model, text = two_models(3)[0], sentences(30, 5)
    assert score_sentences(mix(model, model, 0.4), text) == pytest.approx(
        score_sentences(model, text), abs=1e-4
    )


def test_the_weight_is_the_one_that_em_finds():
    first, second = two_models(3)
    dev = sentences(30, 2) + sentences(70, 3, shift=5)
    a, b = (np.exp(score_sentences(model, dev)) for model in (first, second))
    weight = 0.5
    for _ in range(200):
        weight = np.mean(weight * b / (weight * b + (1 - weight) * a))
    assert best_weight(first, second, dev) == pytest.approx(weight, abs=0.01)
    assert best_weight(first, second, [""]) == 0.5


def test_the_tuned_mix_beats_either_source_on_new_sentences(config):
    train, text = sentences(300, 1, shift=5), sentences(2000, 0) + sentences(1, 9) + ["w30 w31 w32 w33 w34"]
    train.append("w0 w1 w2 w3 w4")  # so that all three models know the same words
    dev, new = (sentences(100, seed) + sentences(100, seed + 1, shift=5) for seed in (2, 4))
    models = [prepare_lm(config(text, transcript_weight=w), train, "basic", dev) for w in (None, 0, 1)]
    assert set(models[0].words) == set(models[1].words) == set(models[2].words)
    tuned, *alone = (math.fsum(score_sentences(model, new)) for model in models)
    assert tuned > max(alone)
    assert models[0].source.startswith("text.txt and the training transcripts at weight 0.")
    assert [model.source for model in models[1:]] == ["text.txt", "the training transcripts"]


def test_weight_zero_gives_the_model_of_the_text_alone(config):
    text = sentences(200, 0)
    model = prepare_lm(config(text, transcript_weight=0), sentences(50, 1, shift=5), "basic")
    alone = estimate(number_words(text), 3)
    assert model.words == alone.words and np.array_equal(model.grams, alone.grams)


def test_the_cache_follows_the_transcripts_the_weight_and_dev(config):
    def key(train=("a b",), dev=("a",), **settings):
        return prepare_lm(config(["a b c"], **settings), train, "basic", dev).key

    keys = [key(), key(["b a"]), key(dev=["b"]), key(transcript_weight=0.2), key(vocabulary=2)]
    assert len(set(keys)) == len(keys) and key() == keys[0]


def test_known_sentences_are_those_of_the_sources_that_count(config):
    asked = ["a b", "b c", "b c", "a c", LONG]
    for weight, known in (None, 3), (0.5, 3), (0, 1), (1, 3):
        lm = prepare_lm(
            config(["a b", LONG], transcript_weight=weight), ["b c", "a b a b a b", LONG], "basic", [LONG]
        )
        assert count_known_sentences(lm, asked) == known
        assert ("chance" in lm.words) == (weight == 1)


def test_pruning_spares_the_transcripts_and_the_vocabulary_limits_both(config):
    text, train = ["a a b b c c"] * 50 + ["rare"], ["a b a b own own"]
    assert set(prepare_lm(config(text, prune=[2]), train, "basic").words[3:]) == {"a", "b", "c", "own"}
    assert set(prepare_lm(config(text, vocabulary=3), train, "basic").words[3:]) == {"a", "b", "own"}


def test_text_in_other_words_is_refused_unless_its_weight_is_given(config):
    names = config(["Siobhan", "Nguyen"])
    with pytest.raises(UserError, match=r"text.txt: has only 0% .* lm.transcript_weight"):
        prepare_lm(names, ["call home"], "basic")
    assert "nguyen" in prepare_lm(replace(names, transcript_weight=0.9), ["call home"], "basic").words


def test_a_language_without_spaces_is_mixed_by_character(config):
    lm = prepare_lm(
        config(["今天天气很好我们出去玩"]), ["今天我们在家里看书吧"], "basic", ["今天我们出去看书"]
    )
    assert not lm.spaced and {"玩", "书"} < set(lm.words)
