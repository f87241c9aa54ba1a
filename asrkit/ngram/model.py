"""A back-off n-gram model as two flat arrays."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from asrkit.errors import UserError

MARKERS = ("<unk>", "<s>", "</s>")  # the first words of every vocabulary
UNKNOWN, BEGIN, END = range(3)
NEVER = -99 * float(np.log(10))  # what ARPA files write for the logarithm of zero

GRAM = np.dtype([("key", "i4"), ("log_prob", "f4")])  # the key is the last word
CONTEXT = np.dtype([("first", "i4"), ("suffix", "i4"), ("backoff", "f4")])
MAX_NGRAMS = 2_000_000_000  # so that 32 bits number them


def empty_arrays(counts: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    """The `grams` and `contexts` for this many n-grams of each order."""
    if sum(counts) > MAX_NGRAMS:
        raise UserError(
            f"the language model has more than {MAX_NGRAMS:,} n-grams; prune it or lower its order"
        )
    return np.zeros(sum(counts) + 1, GRAM), np.zeros(sum(counts[:-1]) + 2, CONTEXT)


@dataclass(frozen=True, eq=False)
class NgramModel:
    """The n-grams form a tree, numbered breadth first: 0 is the empty one and w + 1 the unigram of word w.

    An n-gram below the highest order is also a context. The n-grams that extend context c are
    `grams[contexts[c].first : contexts[c + 1].first]`, sorted by word, and `suffix` is where c backs off to.
    Logarithms are natural.
    """

    words: list[str]
    counts: list[int]  # of n-grams, by order
    grams: np.ndarray
    contexts: np.ndarray  # the last one only ends the range of the one before
    source: str = ""
    spaced: bool = True  # false for a language written without spaces between words
    key: str = ""  # a digest of what it was built from, which names its entry in the cache

    def __post_init__(self) -> None:
        # Numba would compile everything a second time for writable arrays.
        self.grams.flags.writeable = self.contexts.flags.writeable = False

    @property
    def description(self) -> str:
        sizes = f"{len(self.words) - len(MARKERS):,} words, {sum(self.counts):,} n-grams"
        return f"{len(self.counts)}-gram from {self.source} ({sizes})"

    def is_sound(self) -> bool:
        """Whether every index leads where it should. The search checks no bounds."""
        grams, contexts, counts = self.grams, self.contexts, self.counts
        shapes = (sum(counts) + 1,), (sum(counts[:-1]) + 2,), counts[0]
        if (grams.dtype, contexts.dtype, grams.shape, contexts.shape, len(self.words)) != (
            GRAM,
            CONTEXT,
            *shapes,
        ):
            return False
        first, suffix = contexts["first"], contexts["suffix"].view("u4")
        return bool(
            len(self.words) >= len(MARKERS)
            and grams["key"].view("u4").max() < len(self.words)
            and (first[0], first[-1]) == (1, len(grams))
            and (first[:-1] <= first[1:]).all()
            and (suffix[1:] < np.arange(1, len(suffix), dtype="u4")).all()
        )
