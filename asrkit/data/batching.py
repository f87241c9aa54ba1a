"""Which utterances go together, and their padded tensors."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor


def batch_by_length(frames: np.ndarray, budget: float, order: np.ndarray | None = None) -> list[np.ndarray]:
    """Indices in batches, longest first, each within `budget` padded frames unless it is one utterance.

    `order` is a nearly sorted one to use in place of the exact one.
    """
    order = np.argsort(-frames, kind="stable") if order is None else order
    batches, start, longest = [], 0, 0
    for position, length in enumerate(frames[order].tolist()):
        longest = max(longest, length)
        if position > start and longest * (position - start + 1) > budget:
            batches.append(order[start:position])
            start, longest = position, length
    return [*batches, order[start:]] if len(order) else []


def epoch_batches(frames: np.ndarray, budget: float, seed: int, epoch: int) -> list[np.ndarray]:
    """An epoch's shuffled batches: a pure function of its arguments, which is what lets a run resume."""
    rng = np.random.default_rng([seed, epoch, 0])
    # A little noise gives an utterance new neighbours in each epoch, at little cost in padding.
    batches = batch_by_length(frames, budget, np.argsort(-frames * rng.uniform(0.98, 1.02, len(frames))))
    return [batches[index] for index in rng.permutation(len(batches))]


def pad(arrays: Sequence[np.ndarray], shortest: int = 1) -> tuple[Tensor, Tensor]:
    """Arrays (T_b, ...) as one zero-padded tensor (B, T, ...), and their lengths (B,)."""
    lengths = [len(array) for array in arrays]
    padded = np.zeros((len(arrays), max(*lengths, shortest), *arrays[0].shape[1:]), arrays[0].dtype)
    for row, array in zip(padded, arrays, strict=True):
        row[: len(array)] = array
    return torch.from_numpy(padded), torch.tensor(lengths)
