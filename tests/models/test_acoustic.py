import pytest
import torch

from asrkit.audio.fbank import Fbank
from asrkit.config import ModelConfig
from asrkit.models.acoustic import AcousticModel

VARIANTS = [
    {},
    {"subsampling": 4},
    {"bidirectional": False, "normalization": "global", "lookahead": 7},
    {"frontend": "splice", "residual": False, "bidirectional": False, "delays": [2, 3]},
    {"cell": "lstm"},
    {"cell": "gru"},
    {"cell": "rnn"},
]


@pytest.mark.parametrize("settings", VARIANTS, ids=str)
def test_an_utterance_gets_the_same_output_alone_or_in_a_batch(settings):
    torch.manual_seed(0)
    config = ModelConfig(layers=2, cell_dim=16, output_dim=8, recurrent_dim=4, channels=4, **settings)
    model, fbank = AcousticModel(config, 40, 7).eval(), Fbank(16000, 40)
    sizes, waveforms = [9000, 4321, 400, 10], 0.1 * torch.randn(4, 9000)  # the padding is noise, not zeros
    alone = [fbank(waveform[None, :size]) for waveform, size in zip(waveforms, sizes, strict=True)]
    together, lengths = model(fbank(waveforms), torch.tensor([features.shape[1] for features in alone]))
    for features, row, length in zip(alone, together, lengths, strict=True):
        assert length == -(-features.shape[1] // config.subsampling)
        expected = model(features, torch.tensor([features.shape[1]]))[0][0]
        torch.testing.assert_close(row[:length], expected[:length], atol=1e-4, rtol=0)
    assert together.isfinite().all()
