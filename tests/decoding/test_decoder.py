import itertools
import math
import subprocess
import sys
from collections import defaultdict

import numpy as np
import pytest

from asrkit.config import DecoderConfig, LMConfig
from asrkit.decoding import beam, graph, prefix_tree, search
from asrkit.decoding.decoder import Decoder
from asrkit.decoding.greedy import best_path
from asrkit.decoding.lm_source import prepare_lm
from asrkit.decoding.tuning import tune
from asrkit.errors import UserError
from asrkit.ngram.model import UNKNOWN
from asrkit.scoring.edits import error_rates
from asrkit.tokenizer import PhoneTokenizer
from tests.decoding.toys import TEXT, WEIGHTS, language_model, lm_score, pieces, posteriors


def random_frames(frames, tokens, seed):
    return np.log(np.random.default_rng(seed).dirichlet(np.ones(tokens), frames)).astype(np.float32)


def labellings(log_probs):
    """The log probability of every token sequence, summed over every alignment."""
    sums = defaultdict(lambda: -np.inf)
    rows = (log_probs - WEIGHTS["blank_penalty"] * (np.arange(log_probs.shape[1]) == 0)).tolist()
    for path in itertools.product(range(log_probs.shape[1]), repeat=len(rows)):
        labels = tuple(token for token, _ in itertools.groupby(path) if token)
        sums[labels] = np.logaddexp(
            sums[labels], sum(row[token] for row, token in zip(rows, path, strict=True))
        )
    return sums


def split_words(tokenizer, labels):
    cuts = [
        index for index, token in enumerate(labels) if not index or tokenizer.tokens[token].startswith("▁")
    ]
    return [labels[start:end] for start, end in itertools.pairwise([*cuts, len(labels)])]


def oov_correction(lm):
    return math.log(0.02) - lm.grams["log_prob"][UNKNOWN + 1]


def assert_nbest(decoder, log_probs, expected):
    found = decoder.decode([log_probs], nbest=8)[0]
    assert [each.score for each in found] == pytest.approx(
        sorted(expected.values(), reverse=True)[:8], abs=1e-3
    )
    assert [each.score for each in found] == pytest.approx([expected[each.text] for each in found], abs=1e-3)
    assert decoder.decode([log_probs])[0] == found[:1]


@pytest.mark.parametrize("order", [1, 2, 3, 4])
@pytest.mark.parametrize(("name", "frames"), [("char", 6), ("bpe", 5)])
def test_open_vocabulary_search_equals_exhaustive_enumeration(name, frames, order, monkeypatch):
    monkeypatch.setattr(beam, "beam_width", lambda *_: search.MAX_WIDTH)  # phrases spread the scores
    sentences = ["a b ab", "ab a a b", "ba b a", "b b aab", "a b a"]
    tokenizer, lm = pieces(sentences, name, 6), language_model(sentences, order)
    config = DecoderConfig(
        beam=5000, hotwords=["bb", "a b", "a b a", "b a", "b bb"], hotword_bonus=1.5, **WEIGHTS
    )
    known = {tokenizer.spellings([word])[0][0]: word for word in [*lm.words[3:], "bb"]}
    for seed in range(2):
        log_probs = random_frames(frames, len(tokenizer.tokens), seed)
        expected = defaultdict(lambda: -np.inf)
        for labels, score in labellings(log_probs).items():
            spellings = split_words(tokenizer, labels)
            words = [known.get(spelling) for spelling in spellings]
            unknown = [spelling for spelling in spellings if spelling not in known]
            score += 0.7 * (lm_score(lm, words) - sum(map(len, unknown)) * math.log(len(tokenizer.tokens)))
            score += 0.4 * sum(tokenizer.tokens[token].startswith("▁") for token in labels)
            score += 0.7 * len(unknown) * oov_correction(lm)
            score -= 0.5 * len(unknown)
            for phrase in map(str.split, config.hotwords):
                score += (
                    1.5 * len(phrase) * sum(words[n:][: len(phrase)] == phrase for n in range(len(words)))
                )
            expected[tokenizer.decode(labels)] = max(expected[tokenizer.decode(labels)], score)
        assert_nbest(Decoder(tokenizer, lm, config), log_probs, expected)


@pytest.mark.parametrize("seed", range(3))
def test_phone_search_equals_exhaustive_enumeration(seed):
    lexicon = {
        "to": ["T U", "T"],
        "two": ["T U"],
        "oo": ["U"],
        "toot": ["T U T"],
        "out": ["U T"],
        "tt": ["T T"],
    }
    tokenizer = PhoneTokenizer(lexicon, ["<blank>", "▁", "T", "U"])
    lm = language_model(["to two oo", "two two toot", "oo to to oo", "to oo"])
    log_probs = random_frames(7, 4, seed)
    expected = defaultdict(lambda: -np.inf)
    for labels, acoustic in labellings(log_probs).items():
        options = [
            [word for word in lexicon if spelling in tokenizer.spellings([word])[0]]
            for spelling in split_words(tokenizer, labels)
        ]
        for words in itertools.product(*options):
            unknown = sum(word in ("out", "tt") for word in words)
            score = (
                acoustic
                + 0.7 * (lm_score(lm, words) - unknown * (math.log(2) - oov_correction(lm)))
                + 0.4 * len(words)
                - 0.5 * unknown
            )
            expected[" ".join(words)] = max(expected[" ".join(words)], score)
    assert_nbest(Decoder(tokenizer, lm, DecoderConfig(beam=5000, **WEIGHTS)), log_probs, expected)


@pytest.mark.parametrize("name", ["greedy", "beam"])
def test_times_and_confidences(name):
    tokenizer = pieces(TEXT, word_start="separate")
    log_probs = posteriors(tokenizer, tokenizer.encode("the cat"))
    [[best]] = Decoder(tokenizer, language_model(TEXT), DecoderConfig(name)).decode([log_probs])
    assert [(word.text, word.start, word.end) for word in best.words] == [("the", 3, 11), ("cat", 15, 23)]
    assert [word.evidence.mean_log_prob for word in best.words] == pytest.approx(
        [log_probs.max()] * 2, abs=1e-6
    )
    assert all(0.5 < word.confidence < 1 for word in best.words)
    assert best_path(log_probs) == tokenizer.encode("the cat")


@pytest.mark.parametrize("name", ["greedy", "beam"])
def test_interleaved_streams_and_threads_equal_plain_decoding(name):
    tokenizer = pieces(TEXT)
    decoder = Decoder(tokenizer, language_model(TEXT), DecoderConfig(name, beam=8))
    utterances = [
        posteriors(tokenizer, tokenizer.encode(" ".join(TEXT * 3)), 2.5, seed, 5) for seed in range(2)
    ]
    streams = [decoder.stream() for _ in utterances]
    cuts = np.sort(np.random.default_rng(0).integers(len(utterances[0]), size=200))
    for chunks in zip(*(np.split(frames, cuts) for frames in utterances), strict=True):
        for stream, chunk in zip(streams, chunks, strict=True):
            stream.accept(chunk)
            stream.partial()
    assert [[stream.finish()] for stream in streams] == decoder.decode(utterances, threads=2)


def test_scarce_memory_changes_nothing(monkeypatch):
    tokenizer, lm = pieces(TEXT), language_model(TEXT)
    log_probs = posteriors(tokenizer, tokenizer.encode(" ".join(TEXT)), 2.5, peak=5)
    results = []
    for frames, sums in (10_000, 10_000), (2, 2):
        monkeypatch.setattr(beam, "TRACE_FRAMES", frames)
        monkeypatch.setattr(graph, "SPARE_SUMS", sums)
        results.append(
            [Decoder(tokenizer, lm, DecoderConfig(beam=16)).decode([log_probs], nbest) for nbest in (1, 3)]
        )
    assert results[0] == results[1]


def test_a_cached_tree_serves_only_its_own_lexicon(monkeypatch):
    monkeypatch.setattr(prefix_tree, "CACHE_FROM_WORDS", 0)
    lm = language_model(["yes no"])
    for first, second in ("yes", "no"), ("no", "yes"), ("yes", "no"):
        tokenizer = PhoneTokenizer({first: ["A"], second: ["B"]}, ["<blank>", "▁", "A", "B"])
        [[best]] = Decoder(tokenizer, lm, DecoderConfig()).decode([posteriors(tokenizer, [1, 2])])
        assert best.text == first


def test_a_long_stream_keeps_its_words_in_bounded_memory():
    tokenizer = pieces(TEXT)
    stream = Decoder(tokenizer, language_model(TEXT), DecoderConfig(beam=4)).stream()
    for _ in range(500):
        stream.accept(posteriors(tokenizer, tokenizer.encode(TEXT[0])))
    assert stream.finish().text == " ".join([TEXT[0]] * 500)
    assert len(stream._beam.trace) == 4 * beam.TRACE_FRAMES


@pytest.mark.parametrize("lm", [language_model(TEXT), None])
def test_silence_and_zero_probabilities(lm):
    tokenizer = pieces(TEXT)
    certain = np.where(posteriors(tokenizer, tokenizer.encode("the goat")) > -1, 0, -np.inf).astype(
        np.float32
    )
    results = Decoder(tokenizer, lm, DecoderConfig()).decode([certain[:0], certain[2::3], certain])
    assert [best.text for [best] in results] == ["", "", "the goat"]


def test_a_hot_word_wins_a_close_call_in_any_letter_case():
    tokenizer, lm = pieces(TEXT), language_model(TEXT)
    heard = [posteriors(tokenizer, tokenizer.encode(text)) for text in ("the cat", "the cot")]
    log_probs = np.logaddexp(*heard) - np.log(np.float32(2))
    for hotwords, expected in ([], "the cat"), (["COT", "żż"], "the cot"):
        assert (
            Decoder(tokenizer, lm, DecoderConfig(hotwords=hotwords)).decode([log_probs])[0][0].text
            == expected
        )


def test_a_hot_phrase_counts_only_when_whole():
    tokenizer, lm = pieces(TEXT), language_model(TEXT)
    decoder = Decoder(tokenizer, lm, DecoderConfig(hotwords=["the dog sat on the rat"], hotword_bonus=2))
    for start, last in ("the dog sat on the", "rat"), ("the cat sat on the", "mat"):
        heard = [
            posteriors(tokenizer, tokenizer.encode(f"{start} {word} and a cat")) for word in ("mat", "rat")
        ]
        assert decoder.decode([np.logaddexp(*heard)])[0][0].text == f"{start} {last} and a cat"


def test_a_language_without_spaces_gets_a_character_model():
    sentences = ["今天天气很好我们去公园", "明天天气不好我们在家里", "他们今天去学校学习汉语"] * 2
    tokenizer, lm = pieces(sentences), prepare_lm(LMConfig(), sentences, "basic")
    said, confused = "明天天气很好他们去公园", "明天天汉很好他们去公家"
    log_probs = np.logaddexp(
        *(
            posteriors(tokenizer, tokenizer.encode(text)) - np.float32(cost)
            for text, cost in [(said, 0.9), (confused, 0.5)]
        )
    )
    for name, expected in ("greedy", confused), ("beam", said):
        assert Decoder(tokenizer, lm, DecoderConfig(name)).decode([log_probs])[0][0].text == expected


def test_greedy_decoding_does_without_numba():
    code = "import sys, asrkit.decoding.tuning; assert not {'numba', 'torch'} & set(sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("setting", [{"beam": 0}, {"lm_weight": -1}, {"word_bonus": math.nan}, {"name": "x"}])
def test_bad_settings_are_refused(setting):
    with pytest.raises(UserError, match=f"decoder.{next(iter(setting))}"):
        Decoder(pieces(TEXT), None, DecoderConfig(**setting))


def test_tuning_beats_greedy_decoding_and_keeps_given_weights():
    tokenizer, lm = pieces(TEXT), language_model(TEXT)
    dev = [posteriors(tokenizer, tokenizer.encode(text), 2, seed, 4) for seed, text in enumerate(TEXT)]
    config = tune(tokenizer, lm, DecoderConfig(oov_penalty=2.0), dev, TEXT)
    texts = [best.text for [best] in Decoder(tokenizer, lm, config).decode(dev)]
    assert config.oov_penalty == 2
    assert (
        error_rates(TEXT, texts)[0] < error_rates(TEXT, [tokenizer.decode(best_path(x)) for x in dev])[0] / 2
    )


def test_tuning_turns_off_a_misleading_model():
    said = ["tac eht", "god a", "tam no tas"] * 4
    tokenizer, lm = pieces(TEXT), language_model(TEXT * 50)
    dev = [posteriors(tokenizer, tokenizer.encode(text), peak=3.5) for text in said]
    config = tune(tokenizer, lm, DecoderConfig(), dev, said)
    assert [best.text for [best] in Decoder(tokenizer, lm, config).decode(dev)] == said


def test_tuning_keeps_the_defaults_when_all_weights_tie():
    tokenizer, lm = pieces(TEXT), language_model(TEXT)
    dev = [posteriors(tokenizer, tokenizer.encode(text), peak=20) for text in TEXT]
    assert tune(tokenizer, lm, DecoderConfig(), dev, TEXT) == Decoder(tokenizer, lm, DecoderConfig()).config


def test_other_weights_on_a_used_decoder_equal_a_new_one():
    tokenizer, lm = pieces(TEXT), language_model(TEXT)
    log_probs = [posteriors(tokenizer, tokenizer.encode(TEXT[0]), 2.5, peak=5)]
    used = Decoder(tokenizer, lm, DecoderConfig(beam=4, lm_weight=2))
    expected = Decoder(tokenizer, lm, DecoderConfig(beam=4, **WEIGHTS)).decode(log_probs)
    assert used.decode(log_probs) != used.with_settings(**WEIGHTS).decode(log_probs) == expected
