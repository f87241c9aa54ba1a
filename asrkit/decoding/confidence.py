"""The probability that a word is right: a logistic regression on what the search saw, fitted on dev."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from asrkit.config import DecoderConfig
from asrkit.decoding.hypothesis import Evidence, Word
from asrkit.errors import UserError

# For models that have none of their own, and what a fit on little data stays near.
DEFAULT_CALIBRATION = {
    "beam": [2.21, -0.11, 2.39, -0.54, 0.18, 0.03, 2.41, -0.10, -0.28, 0.36,
        -0.91, -0.03, 0.21, -0.67, 0.04, 0.36, 1.21, -0.05, -0.28, -0.84],
    "greedy": [1.78, -0.14, 1.08, -5.95, -1.48, 1.37, -2.31, -1.81, 0.00, 0.00,
        0.00, -0.01, -0.13, 0.61, -0.23, -1.89, 0.38, 0.00, 0.00, 0.00],
    "crf": [1.15, 1.03, 1.22, -0.63, -0.58, -0.66, 2.51, 0.08, 0.00, 0.26,
        -0.56, -0.09, 0.10, 0.14, -0.45, -0.25, -0.34, 0.02, -0.21, 0.72],
}  # fmt: skip
RAREST = 20.0
FIRMNESS = 1.0  # of the pull towards the default
NEWTON_STEPS = 25


def default_calibration(config: DecoderConfig) -> list[float]:
    return DEFAULT_CALIBRATION["crf" if (config.name, config.output) == ("beam", "crf") else config.name]


def check_calibration(calibration: Any) -> None:
    try:
        for name, weights in (calibration or {}).items():
            np.dot(DEFAULT_CALIBRATION[name], np.array(weights, float)).item()
    except (AttributeError, KeyError, TypeError, ValueError):
        raise UserError("decoder.calibration is not as asrkit fits it; leave it out") from None


def with_confidences(words: Sequence[Word], weights: Sequence[float]) -> tuple[Word, ...]:
    if not words:
        return ()
    chances = _sigmoid(features(words) @ weights).tolist()
    pairs = zip(words, chances, strict=True)
    return tuple(Word(word.text, word.start, word.end, chance, word.evidence) for word, chance in pairs)


def features(words: Sequence[Word]) -> np.ndarray:
    """(words, features) for one utterance. Errors come in runs, so a word's neighbours count too."""
    seen = Evidence(*np.array([word.evidence for word in words]).T)
    frames = np.array([word.end - word.start for word in words])
    margin, doubt, worst_doubt = np.sqrt(
        np.maximum([seen.margin, -seen.mean_log_prob, -seen.lowest_log_prob], 0)
    )
    rarity, surprise = np.minimum([seen.rarity, seen.surprise], RAREST) / 4
    length, tempo = np.log(seen.tokens), np.log(np.maximum(frames, 1) / seen.tokens)
    columns = [
        np.ones(len(words)),
        margin,
        seen.margin / 4,
        doubt,
        worst_doubt,
        length,
        np.maximum(length - 1.5, 0),
    ]
    columns += [tempo, seen.unknown, rarity, surprise]
    for values in margin, doubt, surprise:
        around = np.concatenate([values[:1], values, values[-1:]])
        columns += [around[:-2], around[2:], np.full(len(words), values.mean())]
    return np.stack(columns, 1)


def fit_calibration(features: np.ndarray, right: np.ndarray, default: Sequence[float]) -> list[float]:
    """The weights that best predict which words are `right`."""
    weights = np.array(default)
    for _ in range(NEWTON_STEPS):
        chances = _sigmoid(features @ weights)
        gradient = features.T @ (chances - right) + FIRMNESS * (weights - default)
        curvature = features.T * (chances * (1 - chances)) @ features + FIRMNESS * np.eye(len(weights))
        step = np.linalg.solve(curvature, gradient)
        weights -= step / max(np.abs(step).max(), 1)  # a full step can overshoot far from the optimum
    return weights.round(3).tolist()


def _sigmoid(x: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(x / 2)
