import pytest
import torch

from asrkit.audio.fbank import INT16_SCALE, Fbank


def signal(rate, seconds):
    """A chirp in noise, with a DC offset and a stretch of digital silence."""
    torch.manual_seed(rate)
    time = torch.arange(int(rate * seconds)) / rate
    samples = 0.1 * torch.sin(1500 * time**2) + 0.03 * torch.randn(len(time)) + 0.2
    return samples.masked_fill((time > 1) & (time < 1.2), 0)


@pytest.mark.parametrize(("rate", "bins"), [(16000, 80), (8000, 80), (8000, 23), (22050, 40)])
@pytest.mark.parametrize("seconds", [0.025, 5.135, 5.145, 11])
def test_matches_torchaudio(rate, bins, seconds):
    kaldi = pytest.importorskip("torchaudio.compliance.kaldi")
    samples = signal(rate, seconds)
    expected = kaldi.fbank(samples[None].double() * INT16_SCALE, num_mel_bins=bins, sample_frequency=rate)
    torch.testing.assert_close(Fbank(rate, bins)(samples), expected.float(), atol=5e-3, rtol=0)


def test_rows_of_a_batch_are_independent():
    fbank, batch = Fbank(), signal(16000, 18).view(3, -1)
    torch.testing.assert_close(fbank(batch), torch.stack([fbank(row) for row in batch]), atol=1e-3, rtol=0)


@pytest.mark.parametrize(("samples", "frames"), [(0, 0), (399, 0), (400, 1), (559, 1), (560, 2)])
def test_edges_are_snipped(samples, frames):
    assert Fbank()(torch.zeros(2, samples)).shape == (2, frames, 80)
