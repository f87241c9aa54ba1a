"""Kaldi's log mel filterbank features."""

import torch
from torch import Tensor, nn

FRAMES_PER_SECOND = 100
WINDOW_SECONDS = 0.025
PREEMPHASIS = 0.97
LOWEST_HERTZ = 20.0
INT16_SCALE = 32768.0


class Fbank(nn.Module):
    """25 ms Povey windows every 10 ms, with snipped edges and no dither."""

    window: Tensor
    mel: Tensor

    def __init__(self, sample_rate: int = 16000, bins: int = 80) -> None:
        super().__init__()
        self.length, self.shift = int(sample_rate * WINDOW_SECONDS), sample_rate // FRAMES_PER_SECOND
        self.fft_size = 1 << (self.length - 1).bit_length()
        povey = torch.hann_window(self.length, periodic=False) ** 0.85
        self.register_buffer("window", povey * INT16_SCALE, persistent=False)
        self.register_buffer("mel", _mel_filters(sample_rate, self.fft_size, bins), persistent=False)

    def forward(self, waveform: Tensor) -> Tensor:
        """Samples (..., N) in [-1, 1] to features (..., T, bins). T is 0 for less than one window."""
        if waveform.shape[-1] < self.length:
            return waveform.new_zeros(*waveform.shape[:-1], 0, self.mel.shape[1])
        frames = waveform.unfold(-1, self.length, self.shift)
        frames = frames - frames.mean(-1, keepdim=True)
        frames = frames - PREEMPHASIS * torch.cat([frames[..., :1], frames[..., :-1]], -1)
        spectrum = torch.fft.rfft(frames * self.window, self.fft_size)
        power = spectrum.real.square() + spectrum.imag.square()
        return (power @ self.mel).clamp_min(torch.finfo(torch.float32).eps).log()


def _mel_filters(sample_rate: int, fft_size: int, bins: int) -> Tensor:
    """Triangles of equal width on the mel scale, (fft_size / 2 + 1, bins)."""
    hertz = torch.cat([torch.tensor([LOWEST_HERTZ]), torch.fft.rfftfreq(fft_size, 1 / sample_rate)])
    lowest, mels = torch.log1p(hertz.double() / 700).tensor_split([1])
    position = (mels - lowest) / (mels[-1] - lowest) * (bins + 1)
    return (1 - (position[:, None] - torch.arange(1, bins + 1)).abs()).clamp_min(0).float()
