"""Taking long silence out of a recording before a model that subtracts the recording's mean hears it.

Zeros, dither and room tone would shift that mean, and with it every frame of the speech.
"""

from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

DEAD_LEVEL = 1.2 / 32768  # the standard deviation of digital silence, dithered or not, is below this
SHORTEST_DEAD = 3  # steps of 10 ms
COMFORT_DECIBELS = -50  # beside the loud parts
BLOCKS_PER_SECOND = 10
STEADY_BLOCKS, MARGIN_BLOCKS = 6, 3
BAND_HERTZ = (200, 1000, 2500, 8000)
# In a steady stretch no band's energy changes by more than this factor. Far below the speech, more may pass.
CHANGE, FAINT_CHANGE, FAINT = 4.0, 16.0, 0.003


class Trimmed(NamedTuple):
    samples: np.ndarray
    start: int  # the sample of the recording at which block 0 begins
    blocks: np.ndarray  # the numbers of the blocks that were kept
    block_size: int

    def original(self, positions: np.ndarray) -> np.ndarray:
        """Where these samples lay in the recording."""
        blocks, within = np.divmod(positions, self.block_size)
        return self.start + self.blocks[blocks] * self.block_size + within


def trim_silence(samples: np.ndarray, rate: int) -> Trimmed:
    """Cut digital silence from the ends, fill it with faint noise within, and shorten steady stretches.

    Nothing is left of a recording that is steady throughout, such as hiss or hum.
    """
    start, samples = _revive(samples, rate)
    size = rate // BLOCKS_PER_SECOND
    blocks = samples[: len(samples) // size * size].reshape(-1, size)
    kept = np.ones(-(-len(samples) // size), bool)
    if len(blocks) >= STEADY_BLOCKS:
        active = np.convolve(~_steady(blocks, rate), np.ones(2 * MARGIN_BLOCKS + 1))
        kept = active[MARGIN_BLOCKS:][: len(kept)] > 0
    if not kept.all():
        samples = samples[kept.repeat(size)[: len(samples)]]
    return Trimmed(samples, start, np.flatnonzero(kept), size)


def _revive(samples: np.ndarray, rate: int) -> tuple[int, np.ndarray]:
    """The first sample that is not digital silence, and the recording from there to the last."""
    step = rate // 100
    levels = samples[: len(samples) // step * step].reshape(-1, step).std(1)
    dead = levels < DEAD_LEVEL
    if dead.all():
        return 0, samples[:0]
    if len(dead) < SHORTEST_DEAD or not (runs := sliding_window_view(dead, SHORTEST_DEAD).all(1)).any():
        return 0, samples
    dead = np.convolve(runs, np.ones(SHORTEST_DEAD)) > 0
    first, last = np.flatnonzero(~dead)[[0, -1]]
    start, end = first * step, (last + 1) * step if dead[-1] else len(samples)
    # To the sample, so that padding with zeros changes nothing at all.
    start += np.argmax(samples[start:end] != 0) if dead[0] else 0
    end -= np.argmax(samples[start:end][::-1] != 0) if dead[-1] else 0
    gaps, samples = np.flatnonzero(dead.repeat(step)[start:end]), samples[start:end].copy()
    comfort = np.quantile(levels[~dead], 0.9) * 10 ** (COMFORT_DECIBELS / 20)
    samples[gaps] += comfort * _pink_noise(rate).take(gaps, mode="wrap")
    return int(start), samples


def _steady(blocks: np.ndarray, rate: int) -> np.ndarray:
    """Which of (blocks, samples) lie in a stretch that changes less than any speech does."""
    power = np.abs(np.fft.rfft(blocks * np.hanning(blocks.shape[1]).astype(np.float32))) ** 2
    edges = [hertz // BLOCKS_PER_SECOND for hertz in BAND_HERTZ]
    bands = np.stack([power[:, low:high].sum(1) for low, high in pairwise(edges)])
    bands += 1e-4 * bands.sum(0)  # an empty band holds only leakage, which may vary wildly
    stretches = sliding_window_view(bands, STEADY_BLOCKS, axis=1)
    highest, lowest = stretches.max(2), stretches.min(2)
    faint = highest.sum(0) < FAINT * np.quantile(bands.sum(0), 0.98)
    steady = (highest <= np.where(faint, FAINT_CHANGE, CHANGE) * lowest).all(0)
    return np.convolve(steady, np.ones(STEADY_BLOCKS)) > 0


@cache
def _pink_noise(rate: int) -> np.ndarray:
    spectrum = np.fft.rfft(np.random.default_rng(0).standard_normal(2 * rate))
    noise = np.fft.irfft(spectrum / np.sqrt(np.fft.rfftfreq(2 * rate, 1 / rate) + 50))
    return (noise / noise.std()).astype(np.float32)
