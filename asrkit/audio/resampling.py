"""Samples of any type, rate and number of channels as mono float32 at one rate."""

import numpy as np
import soxr

from asrkit.audio.mixing import Mixer
from asrkit.errors import UserError

MIN_SAMPLE_RATE, MAX_SAMPLE_RATE = 1000, 768_000


class Resampler:
    """Makes a stream mono and changes its rate. The samples do not depend on how it is cut into chunks."""

    def __init__(self, rate: int, sample_rate: int) -> None:
        check_rate(rate)
        self.mixer = Mixer(rate)
        self._stream = None if rate == sample_rate else soxr.ResampleStream(rate, sample_rate, 1)

    def __call__(self, chunk: np.ndarray, last: bool = False) -> np.ndarray:
        """Samples (N,) or (N, channels), integer or float, to float32 (M,). `last` empties the filter."""
        chunk = self.mixer(_scaled(chunk), last)
        return chunk if self._stream is None else self._stream.resample_chunk(chunk, last)


def convert(samples: np.ndarray, rate: int, sample_rate: int) -> np.ndarray:
    """Samples (N,) or (N, channels) at `rate`, integer or float, to float32 (M,) at `sample_rate`."""
    return Resampler(rate, sample_rate)(samples, last=True)


def check_rate(rate: int) -> None:
    if not MIN_SAMPLE_RATE <= rate <= MAX_SAMPLE_RATE:
        raise UserError(f"a rate of {rate} Hz; resample to {MIN_SAMPLE_RATE} to {MAX_SAMPLE_RATE} Hz")


def _scaled(samples: np.ndarray) -> np.ndarray:
    samples = np.asarray(samples)
    kind, bits = samples.dtype.kind, 8 * samples.dtype.itemsize
    if kind not in "fiu" or (kind != "f" and bits > 32):
        raise UserError(f"samples of type {samples.dtype}; give floats in [-1, 1], int16 or int32")
    if samples.ndim not in (1, 2) or (samples.ndim == 2 and samples.shape[1] > max(len(samples), 64)):
        raise UserError(f"samples of shape {samples.shape}; give (samples,) or (samples, channels)")
    samples = samples.astype(np.float32, copy=False)
    if kind != "f":
        samples = samples / 2 ** (bits - 1) - (kind == "u")
    if not np.isfinite(samples).all():
        raise UserError("some samples are NaN or infinite; export the audio again")
    return samples
