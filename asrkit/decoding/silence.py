"""No words from no speech.

On a cough or a bell, a model spreads a little probability over many tokens, and the search makes words of it.
Under plain CTC, real words are far likelier than no words at all, and these are not.
"""

from collections.abc import Sequence

import numpy as np

from asrkit.jit import compiled
from asrkit.tokenizer import Tokenizer

SURELY_SPEECH = -300.0  # once silence is this unlikely, the frames are no longer kept
NO_TEST = -100.0  # the lowest margin
MOST_FRAMES = 4000  # two minutes; a longer stream has its say


class SilenceTest:
    def __init__(self, tokenizer: Tokenizer, margin: float) -> None:
        self._tokenizer, self._margin, self._silence, self._count = tokenizer, margin, 0.0, 0
        self._frames: list[np.ndarray] = []

    def accept(self, log_probs: np.ndarray) -> None:
        """Take the next frames of plain CTC's output, (T, V)."""
        self._silence += log_probs[:, 0].sum(dtype=float)
        self._count += len(log_probs)
        if self._silence > SURELY_SPEECH and self._count <= MOST_FRAMES:
            self._frames.append(log_probs.copy())
        else:
            self._frames.clear()

    def beats(self, text: str) -> bool:
        """Whether this text's lead over silence is less than the margin."""
        if not (self._frames and (labels := self._tokenizer.encode(text))):
            return False
        return lead(np.concatenate(self._frames), labels) < self._margin


def fit_margin(tokenizer: Tokenizer, log_probs: Sequence[np.ndarray], heard: Sequence[str]) -> float:
    """A margin well below the lead of what was `heard` in real speech, however sure or weak the model is."""
    pairs = zip(log_probs, map(tokenizer.encode, heard), strict=True)
    leads = [max(lead(frames, labels), NO_TEST / 2) for frames, labels in pairs if labels] or [0]
    # A weak CRF model finds words in real speech that plain CTC ranks below silence.
    if (lowest := np.percentile(leads, 2, method="lower")) < 0:
        return round(2 * float(lowest), 2)
    weakest, usual = np.percentile(leads, [2, 50])
    return round(float(min(weakest / 2, usual / 5)), 2)


def lead(log_probs: np.ndarray, labels: list[int]) -> float:
    """By how much the labels are likelier than blanks alone: a natural logarithm, for each label."""
    frames = np.ascontiguousarray(log_probs, np.float32)
    return (log_likelihood(frames, np.array(labels, np.int64)) - frames[:, 0].sum(dtype=float)) / len(labels)


@compiled
def log_likelihood(log_probs: np.ndarray, labels: np.ndarray) -> float:
    """CTC's sum over the alignments of `labels` (U,) with (T, V)."""
    label, blank = np.full(len(labels) + 1, -np.inf), np.full(len(labels) + 1, -np.inf)  # after u labels
    blank[0] = 0
    for frame in log_probs:
        for u in range(len(labels), 0, -1):
            repeats = u > 1 and labels[u - 1] == labels[u - 2]
            entering = blank[u - 1] if repeats else np.logaddexp(blank[u - 1], label[u - 1])
            blank[u] = np.logaddexp(blank[u], label[u]) + frame[0]
            label[u] = np.logaddexp(label[u], entering) + frame[labels[u - 1]]
        blank[0] += frame[0]
    return np.logaddexp(blank[-1], label[-1])
