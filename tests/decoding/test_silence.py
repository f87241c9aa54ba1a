"""Sounds without speech yield no words."""

import numpy as np
import pytest
import torch

from asrkit.config import DecoderConfig, TokenizerConfig
from asrkit.decoding.decoder import Decoder
from asrkit.decoding.silence import log_likelihood
from asrkit.decoding.tuning import calibrate
from asrkit.tokenizer import train_tokenizer

TOKENIZER = train_tokenizer(TokenizerConfig(), ["ab ba"], "basic")


def heard(text, chance):
    """Each token has this chance in one frame, and the blank has the rest."""
    frames = np.full((2 * len(labels := TOKENIZER.encode(text)), len(TOKENIZER.tokens)), 1e-6)
    frames[np.arange(0, len(frames), 2), labels] = chance
    frames[:, 0] = 1 - frames[:, 1:].sum(1)
    return np.log(frames, dtype=np.float32)


@pytest.mark.parametrize("labels", [[1], [2, 2, 3], [1, 2, 1, 1, 3]])
def test_the_likelihood_is_torchs(labels):
    log_probs = torch.randn(9, 4, generator=torch.Generator().manual_seed(0)).log_softmax(1)
    loss = torch.nn.functional.ctc_loss(
        log_probs, torch.tensor(labels), (9,), (len(labels),), reduction="sum"
    )
    assert log_likelihood(log_probs.numpy(), np.array(labels)) == pytest.approx(-loss.item(), abs=1e-4)


@pytest.mark.parametrize(("on_dev", "faint"), [(0.999, ""), (0.7, "ab")])
def test_faint_words_are_dropped_only_if_the_model_is_usually_sure(on_dev, faint):
    config = calibrate(TOKENIZER, None, DecoderConfig(), [heard("ab ba", on_dev)] * 3, ["ab ba"] * 3)
    decoder = Decoder(TOKENIZER, None, config)
    assert [best.text for [best] in decoder.decode([heard("ab", 0.65), heard("ba", 0.9)])] == [faint, "ba"]
    stream = decoder.stream()
    for frame in heard("ab", 0.65):
        stream.accept(frame[None])
    assert stream.finish().text == faint


@pytest.mark.parametrize(("said", "kept"), [("ab", "ab"), ("", "")])
def test_words_that_silence_beats_are_kept_if_real_speech_on_dev_is_as_faint(said, kept):
    faint, pushed = heard("ab", 0.3), DecoderConfig(blank_penalty=2)
    config = calibrate(TOKENIZER, None, pushed, [heard("ab ba", 0.9), faint], ["ab ba", said])
    assert Decoder(TOKENIZER, None, config).decode([faint])[0][0].text == kept
