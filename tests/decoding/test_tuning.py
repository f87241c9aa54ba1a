"""Tuning a decoder's weights."""

import numpy as np

from asrkit.config import DecoderConfig, TokenizerConfig
from asrkit.decoding.decoder import Decoder
from asrkit.decoding.tuning import WIDE_BEAM, _tune_weights, tune
from asrkit.tokenizer import train_tokenizer


def test_a_weak_model_is_not_tuned_into_silence():
    """A word that is heard as two makes two word errors, and leaving it out only one."""
    tokenizer = train_tokenizer(TokenizerConfig(), ["abcdefgh"], "basic")
    frames = np.full((8, len(tokenizer.tokens)), 1e-9)
    frames[:, 0], frames[np.arange(8), tokenizer.encode("abcd efgh")] = 0.3, 0.7
    log_probs, config = [np.log(frames)] * 30, DecoderConfig(beam=8, word_bonus=0, oov_penalty=0)
    tuned = tune(tokenizer, None, config, log_probs, ["abcdefgh"] * 30)
    assert Decoder(tokenizer, None, tuned).decode(log_probs[:1])[0][0].text == "abcd efgh"


def test_a_crfs_blank_penalty_suits_the_wide_beam_where_the_narrow_one_disagrees():
    tokenizer = train_tokenizer(TokenizerConfig(), ["ab"], "basic")

    def errors(decoder, beam):
        config = decoder.config
        best = -1.0 if beam == WIDE_BEAM else -2.0
        return 100 * abs(config.blank_penalty - best) + 1000 * abs(config.word_bonus)

    decoder = Decoder(tokenizer, None, DecoderConfig(output="crf"))
    assert _tune_weights(decoder, ["word_bonus", "blank_penalty"], errors) == {
        "word_bonus": 0,
        "blank_penalty": -1,
    }
