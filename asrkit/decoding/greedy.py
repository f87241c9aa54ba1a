"""Greedy CTC decoding: the likeliest token of each frame."""

import numpy as np


def best_path(log_probs: np.ndarray) -> list[int]:
    """The likeliest token of each frame of `log_probs` (T, V), with repeats merged and blanks dropped."""
    path = log_probs.argmax(axis=1)
    return path[(path != 0) & (np.diff(path, prepend=0) != 0)].tolist()
