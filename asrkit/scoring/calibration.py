"""Whether confidences mean what they say."""

from typing import Any

import numpy as np
from rapidfuzz.distance import Levenshtein

BINS = 10


def right_words(reference: str, words: list[str]) -> np.ndarray:
    """Which of a hypothesis's words the alignment that counts its errors finds right."""
    right = np.zeros(len(words), bool)
    for _, start, size in Levenshtein.editops(reference.split(), words).as_matching_blocks():
        right[start : start + size] = True
    return right


def assess(confidences: np.ndarray, right: np.ndarray) -> dict[str, Any]:
    """The expected calibration error, the area under the ROC curve, and the bins of a reliability table."""
    bins = np.minimum(confidences * BINS, BINS - 1).astype(int)
    words, claimed, correct = (np.bincount(bins, values, BINS) for values in (None, confidences, right))
    good, bad = confidences[right], np.sort(confidences[~right])
    beaten = (
        sum(np.searchsorted(bad, good, side).sum() for side in ("left", "right")) / 2
    )  # a tie counts half
    return {
        "ece": float(np.abs(claimed - correct).sum() / max(len(right), 1)),
        "auc": float(beaten / len(good) / len(bad)) if len(good) and len(bad) else None,
        "bins": [
            {"words": int(count), "confidence": float(total / count), "right": float(hits / count)}
            for count, total, hits in zip(words, claimed, correct, strict=True)
            if count
        ],
    }
