"""A back-off n-gram model as two flat arrays, and its memory-mapped form on disk."""

import json
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from asrkit import files
from asrkit.errors import UserError

FORMAT_VERSION = 1
HEADER, GRAMS, CONTEXTS = "lm.json", "lm.grams.npy", "lm.contexts.npy"

MARKERS = ("<unk>", "<s>", "</s>")  # the first words of every vocabulary
UNKNOWN, BEGIN, END = range(3)
NEVER = -99 * float(np.log(10))  # what ARPA files write for the logarithm of zero

GRAM = np.dtype([("key", "i4"), ("log_prob", "f4")])  # the key is the last word
CONTEXT = np.dtype([("first", "i4"), ("suffix", "i4"), ("backoff", "f4")])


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
    folder: Path | None = None  # where the arrays are mapped from

    def __post_init__(self) -> None:
        # Numba would compile everything a second time for writable arrays.
        self.grams.flags.writeable = self.contexts.flags.writeable = False

    @property
    def description(self) -> str:
        sizes = f"{len(self.words) - len(MARKERS):,} words, {sum(self.counts):,} n-grams"
        return f"{len(self.counts)}-gram from {self.source} ({sizes})"

    def save(self, folder: Path) -> None:
        for name, array in (GRAMS, self.grams), (CONTEXTS, self.contexts):
            with files.atomic(folder / name) as partial:
                if self.folder is None:
                    np.save(partial, array)
                    continue
                try:
                    os.link(self.folder / name, partial)
                except OSError:  # another file system, or one without links
                    shutil.copyfile(self.folder / name, partial)
        header = {name: getattr(self, name) for name in ("source", "spaced", "counts", "words")}
        files.write_text(folder / HEADER, json.dumps({"format_version": FORMAT_VERSION, **header}))

    @classmethod
    def load(cls, folder: Path) -> "NgramModel | None":
        """Map what `save` wrote; None if the folder holds no language model."""
        if not (folder / HEADER).exists():
            return None
        damaged = UserError(f"{folder}: the language model is damaged; copy or build this folder again")
        try:
            header = json.loads((folder / HEADER).read_bytes())
            files.check_format(folder / HEADER, header.pop("format_version", None), FORMAT_VERSION)
            grams, contexts = (np.asarray(np.load(folder / name, "r")) for name in (GRAMS, CONTEXTS))
            model = cls(grams=grams, contexts=contexts, folder=folder, **header)
        except UserError:
            raise
        except (ValueError, TypeError, EOFError):
            raise damaged from None
        # The search checks no bounds, so files of different models must not get that far.
        found = (grams.dtype, contexts.dtype, len(grams), len(contexts), len(model.words))
        if found != (GRAM, CONTEXT, sum(model.counts) + 1, sum(model.counts[:-1]) + 2, model.counts[0]):
            raise damaged
        return model
