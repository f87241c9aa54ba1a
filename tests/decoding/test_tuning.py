"""Tuning a weak model's decoder."""

import numpy as np

from asrkit.config import DecoderConfig, TokenizerConfig
from asrkit.decoding.decoder import Decoder
from asrkit.decoding.tuning import tune
from asrkit.tokenizer import train_tokenizer


def test_a_weak_model_is_not_tuned_into_silence():
    """A word that is heard as two makes two word errors, and leaving it out only one."""
    tokenizer = train_tokenizer(TokenizerConfig(), ["abcdefgh"], "basic")
    frames = np.full((8, len(tokenizer.tokens)), 1e-9)
    frames[:, 0], frames[np.arange(8), tokenizer.encode("abcd efgh")] = 0.3, 0.7
    log_probs, config = [np.log(frames)] * 30, DecoderConfig(beam=8, word_bonus=0, oov_penalty=0)
    tuned = tune(tokenizer, None, config, log_probs, ["abcdefgh"] * 30)
    assert Decoder(tokenizer, None, tuned).decode(log_probs[:1])[0][0].text == "abcd efgh"
