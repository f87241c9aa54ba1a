"""Pronunciations for words that a lexicon lacks, learnt from the words that it has.

This is a joint-sequence model. Each letter is aligned to a few phones or none; the pair is a graphone.
A Kneser-Ney n-gram over graphones then scores the ways of reading a new word.
"""

import hashlib
import json
import logging
import unicodedata
import zipfile
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from asrkit.files import atomic, cache_dir
from asrkit.jit import compiled
from asrkit.tokenizer.lexicon import Lexicon

log = logging.getLogger(__name__)

FORMAT_VERSION = 2  # part of the cache's key: raise it with any change to what is learnt
ORDER = 7
DISCOUNTS = np.array([0.0, 0.85, 1.3, 1.7])  # for n-grams seen 0, 1, 2, and 3 or more times
BEAM = 8
ALIGNMENT_PASSES = 8
MAX_LETTERS = 40  # longer entries are not learnt from; their probabilities could underflow
TABLE_SIZE = 1_000_003  # graphones share a prime number of counters while they are being aligned


class G2P(NamedTuple):
    """Graphones sorted by letter, of which 0 is the word boundary, and the n-gram as a tree with root 0."""

    letters: np.ndarray  # (graphones,) code points
    phones: np.ndarray  # (graphones,) strings
    graphone: np.ndarray  # (nodes,) the last one of the node's n-gram
    probability: np.ndarray  # (nodes,) discounted, before interpolation
    backoff: np.ndarray  # (nodes,) the share that is left to shorter contexts
    suffix: np.ndarray  # (nodes,) the n-gram without its first graphone
    children: np.ndarray  # (nodes + 1,) where each node's children begin

    def pronounce(self, word: str) -> str:
        """Phones separated by spaces; nothing for a word with a letter that was never seen."""
        for form in (word.lower(), _without_accents(word.lower())):
            path = _search(_code_points(form), self.letters, *self[2:])
            if len(path):
                return " ".join(filter(None, self.phones[path].tolist()))
        return ""


def cached_g2p(lexicon: Lexicon) -> G2P:
    """`learn_g2p`, done once for each lexicon."""
    key = hashlib.sha256(json.dumps(lexicon).encode()).hexdigest()[:24]
    path = cache_dir() / "g2p" / f"v{FORMAT_VERSION}-{key}.npz"
    with suppress(OSError, EOFError, ValueError, zipfile.BadZipFile), np.load(path) as arrays:
        return G2P(**arrays)
    log.info(f"Learning to pronounce new words from the lexicon's {len(lexicon):,}")
    model = learn_g2p(lexicon)
    with suppress(OSError), atomic(path) as partial:  # without a writable cache it is learnt each time
        np.savez(partial, **model._asdict())
    return model


def learn_g2p(lexicon: Lexicon) -> G2P:
    entries = [
        (word.lower(), option.split())
        for word, options in lexicon.items()
        for option in options
        if len(word) <= MAX_LETTERS
    ]
    names = ["", *sorted({phone for _, phones in entries for phone in phones})]
    keys, positions, width = _align_entries(entries, names)
    keys, sequence = np.unique(keys, return_inverse=True)
    letters, *digits = np.unravel_index(keys, (0x110000, *[len(names)] * width))
    phones = [" ".join(names[digit] for digit in row if digit) for row in zip(*digits, strict=True)]
    return G2P(letters.astype(np.uint32), np.array(phones), *_estimate(sequence, positions))


def _align_entries(
    entries: list[tuple[str, list[str]]], names: list[str]
) -> tuple[np.ndarray, np.ndarray, int]:
    """Stochastic EM. Returns what `_align` does, and the most phones that a letter may have."""
    ids = {name: index for index, name in enumerate(names)}
    letters = _code_points("".join(word for word, _ in entries))
    phones = np.array([ids[name] for _, option in entries for name in option], np.int64)
    sizes = np.array([(len(word), len(option)) for word, option in entries], np.int64).reshape(-1, 2)
    # Two phones a letter do for alphabets; syllabic scripts need more.
    width = int(np.clip(np.ceil(np.quantile([1, *sizes[:, 1] / sizes[:, 0]], 0.98)), 2, 4))
    rng = np.random.default_rng(0)
    table = np.ones(TABLE_SIZE)
    for _ in range(ALIGNMENT_PASSES):
        noise = rng.exponential(size=(len(letters), width + 1))
        keys, _ = _align(letters, phones, sizes, len(names), table, noise)
        table = (np.bincount(keys % TABLE_SIZE, minlength=TABLE_SIZE) + 0.01) / len(keys)
    # The last pass does not sample, and breaks ties, as between the two letters of "ll", always one way.
    tilt = np.tile(1 + 1e-6 * np.arange(width + 1), (len(letters), 1))
    return *_align(letters, phones, sizes, len(names), table, tilt), width


@compiled
def _align(
    letters: np.ndarray,
    phones: np.ndarray,
    sizes: np.ndarray,
    base: int,
    table: np.ndarray,
    noise: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Draw an alignment of each entry that has one, given exponential `noise` (letters, width + 1).

    Returns the graphones with a boundary on either side of each word, and their positions in it.
    A graphone is a number: its letter, followed by `width` phones as digits in `base`.
    """
    width = noise.shape[1] - 1
    keys = np.zeros(len(letters) + 2 * len(sizes) + 1, np.int64)
    positions = np.zeros_like(keys)
    filled, first_letter, first_phone = 1, 0, 0
    for n, m in sizes:
        if m <= n * width:
            forward = np.zeros((n + 1, m + 1))
            forward[0, 0] = 1.0
            # For each (letters, phones) read and each number of phones in the last graphone:
            arc_keys = np.zeros((n + 1, m + 1, width + 1), np.int64)
            arc_scores = np.zeros((n + 1, m + 1, width + 1))
            for i in range(n):
                for j in range(max(0, m - (n - i) * width), min(m, i * width) + 1):
                    key, place = letters[first_letter + i] * base**width, base**width
                    for size in range(min(width, m - j) + 1):
                        if size:
                            place //= base
                            key += phones[first_phone + j + size - 1] * place
                        score = forward[i, j] * table[key % TABLE_SIZE]
                        forward[i + 1, j + size] += score
                        arc_keys[i + 1, j + size, size] = key
                        arc_scores[i + 1, j + size, size] = score / noise[first_letter + i, size]
            j = m
            for i in range(n, 0, -1):
                size = arc_scores[i, j].argmax()
                keys[filled + i] = arc_keys[i, j, size]
                j -= size
            positions[filled : filled + n + 2] = np.arange(n + 2)
            filled += n + 2
        first_letter += n
        first_phone += m
    return keys[:filled], positions[:filled]


def _estimate(sequence: np.ndarray, positions: np.ndarray) -> tuple[np.ndarray, ...]:
    """The tree of `G2P`. Nodes are numbered by order, then by parent, then by graphone."""
    size = sequence.max() + 1
    root = np.zeros(1, np.int64)
    levels, nodes = [(root - size, root, root)], 1
    node_at = np.zeros_like(sequence)  # the n-gram of the previous order that ends at each place
    for order in range(1, ORDER + 1):
        ends = np.flatnonzero(positions >= order - 1)
        keys, inverse = np.unique(node_at[ends - 1] * size + sequence[ends], return_inverse=True)
        suffixes = np.zeros_like(keys)
        suffixes[inverse] = node_at[ends]
        levels.append((keys, np.bincount(inverse), suffixes))
        node_at[ends] = nodes + inverse
        nodes += len(keys)
    keys, seen, suffix = map(np.concatenate, zip(*levels, strict=True))
    parent, graphone = np.divmod(keys, size)
    children = np.searchsorted(parent, np.arange(nodes + 1))
    parent[0] = nodes  # out of the way of the sums below
    contexts = np.bincount(suffix, minlength=nodes)
    count = np.where(contexts > 0, contexts, seen)
    kept = count - DISCOUNTS[np.minimum(count, 3)] * (parent > 0)  # unigrams have nothing to back off to
    probability = kept / np.bincount(parent, count)[parent]
    backoff = 1 - np.bincount(parent, probability)[:nodes]
    return (
        graphone.astype("i4"),
        probability.astype("f4"),
        backoff.astype("f4"),
        suffix.astype("i4"),
        children,
    )


@compiled
def _search(
    word: np.ndarray,
    letters: np.ndarray,
    graphone: np.ndarray,
    probability: np.ndarray,
    backoff: np.ndarray,
    suffix: np.ndarray,
    children: np.ndarray,
) -> np.ndarray:
    """The likeliest graphones that spell `word`, by beam search; none if a letter is unknown."""
    steps = len(word) + 1  # the last one reads the boundary
    nodes = np.ones((steps + 1, BEAM), np.int64)  # node 1 is the boundary alone
    sources = np.zeros((steps + 1, BEAM), np.int64)
    scores = np.ones(1)
    for step in range(steps):
        letter = word[step] if step < len(word) else 0
        first, last = np.searchsorted(letters, letter), np.searchsorted(letters, letter, side="right")
        if first == last:
            return np.zeros(0, np.int32)
        choices = last - first
        totals = np.zeros(len(scores) * choices)
        targets = np.zeros(len(totals), np.int64)
        for source, weight in enumerate(scores):
            context = nodes[step, source]
            while True:  # interpolate over ever shorter contexts; the longest match is the next state
                node, end = children[context], children[context + 1]
                node += np.searchsorted(graphone[node:end], first)
                while node < end and graphone[node] < last:
                    slot = source * choices + graphone[node] - first
                    totals[slot] += weight * probability[node]
                    targets[slot] = max(targets[slot], node)
                    node += 1
                if context == 0:
                    break
                weight, context = weight * backoff[context], suffix[context]
        scores, peak = np.zeros(min(BEAM, len(totals))), totals.max()
        for rank in range(len(scores)):
            slot = totals.argmax()
            scores[rank], totals[slot] = totals[slot] / peak, -1.0
            nodes[step + 1, rank], sources[step + 1, rank] = targets[slot], slot // choices
    path, rank = np.zeros(steps, np.int32), 0
    for step in range(steps, 0, -1):
        path[step - 1], rank = graphone[nodes[step, rank]], sources[step, rank]
    return path


def _code_points(text: str) -> np.ndarray:
    return np.frombuffer(text.encode("utf-32-le"), "<u4")


def _without_accents(word: str) -> str:
    return "".join(
        letter for letter in unicodedata.normalize("NFD", word) if not unicodedata.combining(letter)
    )
