"""The bootstrap over utterances: how much a rate would move on other sentences of the same kind."""

import numpy as np

CONFIDENCE = 0.95
REPLICATES = 2000
MAX_BLOCKS = 2000


def bootstrap(errors: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The rate in percent on each of REPLICATES resamplings of the utterances (Bisani and Ney, 2004)."""
    random = np.random.default_rng(0)
    if len(errors) > MAX_BLOCKS:  # totals of random blocks have the same spread, and bound the work
        blocks = random.permutation(len(errors)) % MAX_BLOCKS
        errors, lengths = np.bincount(blocks, errors), np.bincount(blocks, lengths)
    both = errors + 1j * lengths  # one gather for the two sums
    draws = (random.integers(len(both), size=(REPLICATES // 40, len(both))) for _ in range(40))
    totals = np.concatenate([both.take(draw).sum(1) for draw in draws])
    return 100 * totals.real / np.maximum(totals.imag, 1)


def central_interval(replicates: np.ndarray) -> list[float]:
    return np.quantile(replicates, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2]).tolist()
