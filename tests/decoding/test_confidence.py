import numpy as np
import pytest
from scipy.stats import mannwhitneyu

from asrkit.config import DecoderConfig, LMConfig, TokenizerConfig
from asrkit.decoding.confidence import fit_calibration
from asrkit.decoding.decoder import Decoder
from asrkit.decoding.lm_source import prepare_lm
from asrkit.decoding.tuning import calibrate
from asrkit.scoring.calibration import assess, right_words
from asrkit.tokenizer import train_tokenizer

WORDS = ["bat", "cat", "hat", "tab", "that", "at"]
TOKENIZER = train_tokenizer(TokenizerConfig(word_start="separate"), [" ".join(WORDS)], "basic")


def heard(text, rng, noise):
    """The outputs of a model that mishears at random."""
    tokens = [token for label in TOKENIZER.encode(text) for token in (label, 0)]
    logits = 6 * np.eye(len(TOKENIZER.tokens))[tokens] + rng.normal(
        0, noise, (len(tokens), len(TOKENIZER.tokens))
    )
    logits[np.equal(tokens, TOKENIZER.tokens.index("▁")), TOKENIZER.tokens.index("▁")] += (
        6  # but not the gaps
    )
    return logits - np.logaddexp.reduce(logits, 1, keepdims=True)


def test_the_measures_agree_with_their_definitions():
    rng = np.random.default_rng(0)
    confidences = rng.random(20_000).round(2)
    right = rng.random(20_000) < confidences
    ranks = mannwhitneyu(confidences[right], confidences[~right]).statistic
    assert assess(confidences, right)["auc"] == pytest.approx(ranks / right.sum() / (~right).sum())
    assert assess(confidences, right)["ece"] < 0.01
    assert assess(confidences / 2, right)["ece"] == pytest.approx(0.25, abs=0.01)
    assert right_words("a b c d", ["a", "x", "c", "y", "d"]).tolist() == [True, False, True, False, True]


def test_a_fit_finds_the_true_weights_and_stays_finite_without_errors():
    rng = np.random.default_rng(0)
    seen, truth = np.c_[np.ones(20_000), rng.normal(size=(20_000, 2))], np.array([1.0, -2.0, 0.5])
    right = rng.random(20_000) < 1 / (1 + np.exp(-seen @ truth))
    assert fit_calibration(seen, right, [0.0] * 3) == pytest.approx(truth, abs=0.1)
    assert 2 < fit_calibration(seen[:300], np.ones(300, bool), [0.0] * 3)[0] < 6


@pytest.mark.parametrize("place", [0, 2])
def test_a_words_margin_is_its_lead_over_its_rival(place):
    lm = prepare_lm(LMConfig(order=1), ["bat cat", "at at"], "basic")
    said = ["at"] * 3
    texts = [" ".join([*said[:place], word, *said[place + 1 :]]) for word in ("bat", "cat")]
    bat, cat = (heard(text, np.random.default_rng(0), 0) for text in texts)
    log_probs = np.logaddexp(bat + np.log(0.8), cat + np.log(0.2))
    [[best]] = Decoder(TOKENIZER, lm, DecoderConfig(beam=8, oov_penalty=20)).decode([log_probs])
    margins = [word.evidence.margin for word in best.words]
    assert (
        best.text == texts[0] and margins.pop(place) == pytest.approx(np.log(4), abs=0.1) and min(margins) > 4
    )


# Every long word is wrong here, which greedy decoding, without a vocabulary, can learn only roughly.
@pytest.mark.parametrize(("name", "error"), [("beam", 0.04), ("greedy", 0.08)])
def test_confidences_fitted_on_some_speech_hold_on_other(name, error):
    rng = np.random.default_rng(0)
    texts = [" ".join(rng.choice(WORDS, 8)) for _ in range(600)]
    log_probs, lm = [heard(text, rng, 2.2) for text in texts], prepare_lm(LMConfig(), texts[:50], "basic")
    config = calibrate(TOKENIZER, lm, DecoderConfig(beam=20), log_probs[:300], texts[:300])
    config.name = name
    found = [best.words for [best] in Decoder(TOKENIZER, lm, config).decode(log_probs[300:])]
    right = [
        right_words(text, [w.text for w in words]) for text, words in zip(texts[300:], found, strict=True)
    ]
    quality = assess(np.array([word.confidence for words in found for word in words]), np.concatenate(right))
    assert quality["ece"] < error and quality["auc"] > 0.7, quality
