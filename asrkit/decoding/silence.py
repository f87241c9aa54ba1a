"""No words from no speech.

A CRF's scores hardly favour the blank, so on a cough or a bell the search finds whatever the LM likes. The
plain CTC output does know silence, and a transcript must fit it better than no words at all do.
"""

import numpy as np

from asrkit.jit import compiled
from asrkit.tokenizer import Tokenizer

SURELY_SPEECH = -300.0  # once silence is this unlikely, the frames are no longer kept
MOST_FRAMES = 4000  # two minutes; a longer stream has its say


class SilenceTest:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer, self._silence, self._count = tokenizer, 0.0, 0
        self._frames: list[np.ndarray] = []

    def accept(self, log_probs: np.ndarray) -> None:
        """Take the next frames of plain CTC's output, (T, V)."""
        self._silence += log_probs[:, 0].sum(dtype=float)
        self._count += len(log_probs)
        if self._silence > SURELY_SPEECH and self._count <= MOST_FRAMES:
            self._frames.append(log_probs.astype(np.float32, order="C"))
        else:
            self._frames.clear()

    def beats(self, text: str) -> bool:
        """Whether silence is likelier than this text."""
        if not (text and self._frames):
            return False
        labels = np.array(self._tokenizer.encode(text), np.int64)
        return self._silence > log_likelihood(np.concatenate(self._frames), labels)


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
