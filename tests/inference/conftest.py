"""Two kinds of model that need no training: random ones, and ones wired to read tones as letters."""

import sys
from importlib import import_module

import numpy as np
import pytest
import torch

from asrkit.audio.fbank import Fbank
from asrkit.config import DecoderConfig, FeatureConfig, ModelConfig, TokenizerConfig
from asrkit.models.acoustic import AcousticModel
from asrkit.store.model_folder import ModelInfo, write_model
from asrkit.tokenizer import train_tokenizer

BINS = 40
HERTZ = {"▁": 500, "a": 1100, "b": 2000, "c": 3200}
TONE_SECONDS = 0.09


def tone(letter, rate):
    times = np.arange(round(TONE_SECONDS * rate)) / rate
    return 0.3 * np.sin(2 * np.pi * HERTZ[letter] * times) * np.hanning(len(times))


@pytest.fixture(scope="session")
def speak():
    """Words, and pauses in seconds, to samples and each word's true (start, end)."""

    def speak(*script, rate=16000):
        parts, spans, now = [np.zeros(0)], [], 0.0
        for item in script:
            is_word = isinstance(item, str)
            parts.append(
                np.concatenate([tone(letter, rate) for letter in "▁" + item])
                if is_word
                else np.zeros(round(item * rate))
            )
            start, now = now, now + len(parts[-1]) / rate
            spans += [(start, now)] * is_word
        return np.concatenate(parts).astype(np.float32), spans

    return speak


@pytest.fixture(scope="session")
def make_model(tmp_path_factory):
    tokenizer = train_tokenizer(TokenizerConfig(word_start="separate"), ["abc"], "basic")

    def make_model(tones=False, sample_rate=16000, **settings):
        torch.manual_seed(0)
        sizes = {"layers": 2, "cell_dim": 12, "output_dim": 6, "channels": 4, "backend": "reference"}
        if tones:
            sizes |= {"layers": 1, "frontend": "splice", "residual": False, "normalization": "global"}
            sizes["loss"] = "ctc"
        config = ModelConfig(**sizes | settings)
        model = AcousticModel(config, BINS, len(tokenizer.tokens))
        with torch.no_grad():
            wire(model, tokenizer.tokens) if tones else scramble(model)
        folder = tmp_path_factory.mktemp("run") / "model"
        decoder = DecoderConfig(beam=8, lm_weight=0, word_bonus=0, blank_penalty=0, oov_penalty=0)
        info = ModelInfo(FeatureConfig(sample_rate, BINS), config, len(tokenizer.tokens), "basic", decoder)
        write_model(folder, info, tokenizer, None, model.state_dict())
        return folder

    return make_model


def scramble(model):
    """Move everything off its initial value, so that a term that is left out shows."""
    for parameter in model.parameters():
        parameter.add_(torch.randn_like(parameter), alpha=0.5 if parameter.shape[-1] < 20 else 0.05)
    model.mean.uniform_(10, 14)
    model.std.uniform_(3, 5)
    for name, buffer in model.named_buffers():
        if name.endswith("gate_keep"):
            buffer.uniform_(0.6, 1)


def wire(model, tokens):
    """Cell k is on while the mel bin of token k's tone is loud, and forgets at once."""
    (layer,), fbank = model.layers, Fbank(16000, BINS)
    for parameter in model.parameters():
        parameter.zero_()
    layer.bias.copy_(torch.tensor([10.0, -10.0, -20.0, 10.0]).repeat_interleave(layer.cell_dim))
    for k, token in enumerate(tokens[1:], 1):
        loudest = fbank(torch.tensor(tone(token, 16000)).float()).max(0).values.argmax()
        layer.input_weight[:, 2 * layer.cell_dim + k, 2 * BINS + loudest] = 1
        layer.projection_weight[:, k, k] = 1
        model.output.weight[k, k] = 15


@pytest.fixture(scope="session")
def offline_model(make_model):
    return make_model(tones=True)


@pytest.fixture(scope="session")
def streaming_model(make_model):
    return make_model(tones=True, bidirectional=False)


@pytest.fixture
def run(monkeypatch, capsys):
    """Run a command in this process, and return its exit status or message and its output."""

    def run(command, *arguments):
        monkeypatch.setattr(sys, "argv", [command, *map(str, arguments)])
        try:
            import_module(f"asrkit.{command}").main()
        except SystemExit as stop:
            return stop.code, capsys.readouterr().out
        return 0, capsys.readouterr().out

    return run
