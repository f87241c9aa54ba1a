"""Kaldi's log mel filterbank features."""

import torch
from torch import Tensor, nn

FRAMES_PER_SECOND = 100
WINDOW_SECONDS = 0.025
PREEMPHASIS = 0.97
LOWEST_HERTZ = 20.0
INT16_SCALE = 32768.0
BAND_BINS = 32
BLOCK_FRAMES = 512  # at a time, so that they stay in the cache and long audio takes little memory


class Fbank(nn.Module):
    """25 ms Povey windows every 10 ms, with snipped edges and no dither."""

    window: Tensor
    mel: Tensor

    def __init__(self, sample_rate: int = 16000, bins: int = 80) -> None:
        super().__init__()
        self.sample_rate = sample_rate
        self.length, self.shift = int(sample_rate * WINDOW_SECONDS), sample_rate // FRAMES_PER_SECOND
        self.fft_size = 1 << (self.length - 1).bit_length()
        povey = torch.hann_window(self.length, periodic=False) ** 0.85
        self.register_buffer("window", povey * INT16_SCALE, persistent=False)
        self.register_buffer("mel", _mel_filters(sample_rate, self.fft_size, bins), persistent=False)
        # Most of `mel` is zero. These (rows, columns) blocks hold the rest.
        self.bands = []
        for first in range(0, bins, BAND_BINS):
            columns = slice(first, first + BAND_BINS)
            rows = self.mel[:, columns].any(1).nonzero().flatten().tolist() or [0]
            self.bands.append((slice(rows[0], rows[-1] + 1), columns))

    def forward(self, waveform: Tensor) -> Tensor:
        """Samples (..., N) in [-1, 1] to features (..., T, bins). T is 0 for less than one window."""
        if waveform.shape[-1] < self.length:
            return waveform.new_zeros(*waveform.shape[:-1], 0, self.mel.shape[1])
        step = BLOCK_FRAMES * self.shift
        starts = range(0, waveform.shape[-1] - self.length + 1, step)
        blocks = [self._energies(waveform[..., at : at + step - self.shift + self.length]) for at in starts]
        return torch.cat(blocks, -2).clamp_min_(torch.finfo(torch.float32).eps).log_()

    def count(self, samples: int) -> int:
        """How many frames so many samples give."""
        return max((samples - self.length) // self.shift + 1, 0)

    def _energies(self, samples: Tensor) -> Tensor:
        # Pre-emphasis is the same in every frame but for its first sample, where the window is 0.
        # Leaving that sample out only shifts the frame, which leaves its power spectrum as it is.
        emphasized = torch.sub(samples[..., 1:], samples[..., :-1], alpha=PREEMPHASIS)
        emphasized = emphasized.unfold(-1, self.length - 1, self.shift)
        offset = samples.unfold(-1, self.length, self.shift).mean(-1, keepdim=True)
        frames = samples.new_zeros(*offset.shape[:-1], self.fft_size)
        frames[..., : self.length - 1].copy_(emphasized).sub_(offset, alpha=1 - PREEMPHASIS).mul_(
            self.window[1:]
        )
        squares = torch.view_as_real(torch.fft.rfft(frames)).square_()
        power = squares[..., 0] + squares[..., 1]
        return torch.cat([power[..., rows] @ self.mel[rows, columns] for rows, columns in self.bands], -1)


def _mel_filters(sample_rate: int, fft_size: int, bins: int) -> Tensor:
    """Triangles of equal width on the mel scale, (fft_size / 2 + 1, bins)."""
    hertz = torch.cat([torch.tensor([LOWEST_HERTZ]), torch.fft.rfftfreq(fft_size, 1 / sample_rate)])
    lowest, mels = torch.log1p(hertz.double() / 700).tensor_split([1])
    position = (mels - lowest) / (mels[-1] - lowest) * (bins + 1)
    return (1 - (position[:, None] - torch.arange(1, bins + 1)).abs()).clamp_min(0).float()
