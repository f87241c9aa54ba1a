"""Speed perturbation, frequency warping, gain, colour and SpecAugment, all on fbank features.

The random choices are made on the host, keyed by seed, epoch and utterance, and applied on the device.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from asrkit.audio.fbank import FRAMES_PER_SECOND
from asrkit.config import AugmentConfig

RAMP = 0.2  # the fraction of training over which masks grow to their full width


class Augmentation(NamedTuple):
    """A batch's choices, with a row for each view of each utterance. T is the length at the new tempo."""

    lengths: Tensor  # (B,)
    source_frames: Tensor  # (B, T): the original frame that each new one copies
    source_bins: Tensor  # (B, bins): the fractional bin that each new one reads
    gain: Tensor  # (B,): added to the log energies
    color: Tensor  # (B, 2, bins): a scale and an offset for the normalised features
    frames_kept: Tensor  # (B, T), zero on padding
    bins_kept: Tensor  # (B, bins)

    def distort(self, features: Tensor) -> Tensor:
        """Change the tempo, frequency axis and level of (B, frames, bins), to (B, T, bins)."""
        batch, frames, bins = features.shape
        rows = self.source_frames + frames * torch.arange(batch, device=features.device)[:, None]
        stretched = features.flatten(0, 1).index_select(0, rows.flatten()).view(batch, -1, bins)
        distance = torch.arange(bins, device=features.device)[:, None] - self.source_bins[:, None]
        return torch.baddbmm(self.gain[:, None, None], stretched, (1 - distance.abs()).clamp_min(0))

    def mask(self, normalized: Tensor) -> Tensor:
        """Colour and SpecAugment on normalised (B, T, bins)."""
        colored = torch.addcmul(self.color[:, 1:], normalized, self.color[:, :1])
        return colored * self.frames_kept[:, :, None] * self.bins_kept[:, None]


def perturbed_frames(config: AugmentConfig, frames: np.ndarray, seed: int, epoch: int) -> np.ndarray:
    """Every utterance's length in this epoch."""
    tempo = np.random.default_rng([seed, epoch, 1]).uniform(1 - config.speed, 1 + config.speed, len(frames))
    return np.ceil(frames / tempo).astype(np.int64)


def draw_augmentation(
    config: AugmentConfig,
    keys: list[tuple[int, ...]],
    frames: np.ndarray,
    new_frames: np.ndarray,
    shape: tuple[int, int],
    progress: float,
) -> Augmentation:
    """The choices for rows whose lengths go from `frames` to `new_frames`, padded to `shape`, (T, bins).

    `keys` seed the rows; those that only pad the batch come last and have none.
    """
    (longest, bins), rows, strength = (
        shape,
        len(frames),
        min(progress / RAMP, 1.0) * (progress <= 1 - config.unmasked),
    )
    source_frames = ((np.arange(longest) + 0.5) * (frames / np.maximum(new_frames, 1))[:, None]).astype(
        np.int64
    )
    frames_kept, bins_kept = (
        (np.arange(longest) < new_frames[:, None]).astype(np.float32),
        np.ones((rows, bins), np.float32),
    )
    warp, gain = np.zeros((2, rows), np.float32)
    color = np.zeros((rows, 2, bins), np.float32)
    for row, (key, length) in enumerate(zip(keys, new_frames, strict=False)):
        rng = np.random.default_rng(key)
        warp[row], gain[row] = rng.uniform(-1, 1, 2)
        color[row] = [config.color * _smooth_curve(knots, bins, rng) for knots in (4, 8)]
        time_masks = int(config.time_masks * length / FRAMES_PER_SECOND + rng.random())
        _cut(frames_kept[row, :length], time_masks, config.time_width * strength, rng)
        _cut(bins_kept[row], config.frequency_masks, config.frequency_width * strength, rng)
    color[:, 0] = np.exp(color[:, 0])
    source_bins = np.arange(bins, dtype=np.float32) * (1 + config.warp * warp[:, None])
    arrays = (
        new_frames,
        np.minimum(source_frames, np.maximum(frames[:, None] - 1, 0)),
        np.minimum(source_bins, bins - 1),
        gain * (config.gain * math.log(10) / 10),
        color,
        frames_kept,
        bins_kept,
    )
    return Augmentation(*map(torch.from_numpy, arrays))


def _smooth_curve(knots: int, bins: int, rng: np.random.Generator) -> np.ndarray:
    return np.interp(np.arange(bins) * (knots - 1) / (bins - 1), np.arange(knots), rng.uniform(-1, 1, knots))


def _cut(kept: np.ndarray, count: int, widest: float, rng: np.random.Generator) -> None:
    for size, place in rng.random((count, 2)).tolist():
        width = min(int(size * (widest + 1)), len(kept))
        start = int(place * (len(kept) - width + 1))
        kept[start : start + width] = 0
