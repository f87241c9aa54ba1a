"""Text as word numbers in a temporary file, so that its length does not count against memory."""

import tempfile
import weakref
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import count

import numpy as np

from asrkit.errors import UserError
from asrkit.ngram.model import BEGIN, END, MARKERS, UNKNOWN

MAX_WORDS = 2_000_000_000  # sentence marks included, so that 32 bits hold any count
CHUNK_WORDS = 1 << 20


class Corpus:
    """Chunks of whole sentences, each between BEGIN and END. `words` is read once the chunks are spent."""

    def __init__(self, chunks: Iterable[np.ndarray], words: Iterable[str], closed: bool = False) -> None:
        self.closed = closed  # whether its model has all of `words`, however rare
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._lengths: list[int] = []
        for chunk in chunks:
            self._file.write(chunk.data)
            self._lengths.append(len(chunk))
            if sum(self._lengths) > MAX_WORDS:
                raise UserError(
                    f"more than {MAX_WORDS:,} words of language model text; use less, or an ARPA file"
                )
        self.words = list(words)
        self.counts = np.zeros(len(self.words), np.int64)
        for chunk in self.chunks():
            self.counts += np.bincount(chunk, minlength=len(self.words))

    def chunks(self) -> Iterator[np.ndarray]:
        self._file.seek(0)
        for length in self._lengths:
            yield np.frombuffer(self._file.read(4 * length), np.int32)

    def with_words(self, words: Sequence[str]) -> "Corpus":
        """The same text in this vocabulary. Any other word becomes <unk>."""
        numbers = dict(zip(words, count()))
        renumbered = np.array([numbers.get(word, UNKNOWN) for word in self.words], np.int32)
        return Corpus((renumbered[chunk] for chunk in self.chunks()), words, closed=True)

    def frequencies(self, prune: Sequence[int] = ()) -> Counter[str]:
        """Each word's share of the text, but for those that `prune` drops."""
        shares = (self.counts / max(self.counts.sum(), 1)).tolist()
        kept = np.flatnonzero(self.counts > (prune[0] if prune else 0)).tolist()
        return Counter({self.words[word]: shares[word] for word in kept if word >= len(MARKERS)})


def number_words(sentences: Iterable[str]) -> Corpus:
    numbers = defaultdict(count(len(MARKERS)).__next__, zip(MARKERS, count()))

    def chunks() -> Iterator[np.ndarray]:
        ids = array("i")
        for sentence in sentences:
            ids.fromlist([BEGIN, *map(numbers.__getitem__, sentence.split()), END])
            if len(ids) >= CHUNK_WORDS:
                yield np.frombuffer(ids, np.int32)
                ids = array("i")
        yield np.frombuffer(ids, np.int32)

    return Corpus(chunks(), numbers)


def commonest(frequencies: Counter[str], limit: int | None) -> list[str]:
    """A vocabulary: the markers, and at most `limit` words."""
    return [*MARKERS, *(word for word, _ in frequencies.most_common(limit))]
