"""Dropout masks."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from asrkit.config.keys import check_values
from asrkit.config.schema import GATES, PlaceConfig
from asrkit.config.validation import check_gates


@dataclass(frozen=True)
class Dropout:
    """Dropout at one place. `p` is the chance of dropping; `gates` and `coupled` apply to gates alone."""

    p: float = 0.0
    granularity: str = "element"
    gates: str = GATES
    coupled: bool = False

    def __post_init__(self) -> None:
        check_values(PlaceConfig(self.granularity, self.p))
        check_gates(self.gates)


NO_DROPOUT = Dropout()


def scaled_mask(dropout: Dropout, scale: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Factors of 0 or 1 / (1 - p) that broadcast to `shape`, (T, B, ..., units), with p times `scale`."""
    p = dropout.p * scale.float()
    return _uniform(dropout.granularity, shape, p.device).ge_(p).div_(1 - p)


def gate_mask(dropout: Dropout, keep: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Factors of 0 or 1 that broadcast to `shape`, (T, B, G, 3, C), given the chances `keep` (3,).

    They are never rescaled: a forget gate above 1 lets the cell grow without bound.
    """
    u = _uniform(dropout.granularity, shape, keep.device)
    if dropout.coupled:
        u[..., 1, :] = 1 - u[..., 0, :]
    return u.le_(keep[:, None])


def _uniform(granularity: str, shape: tuple[int, ...], device: torch.device) -> Tensor:
    frames, *middle, units = shape
    frames, units = 1 if granularity == "sequence" else frames, 1 if granularity == "frame" else units
    shape = (frames, *middle, units)
    if device.type != "cpu":
        return torch.rand(shape, device=device, dtype=torch.float32)
    # Torch's CPU generator would take a tenth of a training step, so it only seeds a faster one.
    count, generator = math.prod(shape), np.random.SFC64(int(torch.randint(2**62, ())))
    draws = generator.random_raw(count // 4 + 1).view(np.int16)[:count].astype(np.float32)
    return torch.from_numpy(draws).view(shape).add_(2**15 + 0.5).div_(2**16)
