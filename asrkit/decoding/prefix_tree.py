"""The vocabulary as a tree of tokens, which tells the search what a word's beginning can become."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import NamedTuple
from zipfile import BadZipFile

import numpy as np

from asrkit import files
from asrkit.ngram.model import MARKERS, UNKNOWN, NgramModel
from asrkit.ngram.sentences import split_unspaced
from asrkit.text.normalizer import UNSPACED, normalize
from asrkit.tokenizer import WORD_START, Spelling, Tokenizer

FORMAT_VERSION = 2
CACHE_FROM_WORDS = 20_000  # fewer are spelt in no time
MAX_TOKENS = 64  # a longer word is left out of the tree

# One spelling of one word. Entries are sorted by their tokens, so those below a node are a range.
ENTRY = np.dtype([("word", "i4"), ("text", "i4"), ("hot", "?"), ("oov", "?")])
NODE = np.dtype(
    [
        ("onward", "u8"),  # bit k is set if a child's token is k, modulo 64
        ("key", "i4"),  # the token that leads here
        ("first", "i4"),  # the children end at the next node's first
        ("low", "i4"),  # the entries from low to middle end here, and those from there to high go on
        ("middle", "i4"),
        ("high", "i4"),
        ("mass", "f4"),  # the unigram probability of all of them
        ("oov", "f4"),  # the log probability that a word outside the language model begins like this
        ("hot", "f4"),  # how much of a hot word has been spelt, from 0 to 1
    ]
)


class PrefixTree(NamedTuple):
    nodes: np.ndarray  # breadth first; the last but one stands for all beginnings outside the tree
    entries: np.ndarray
    word_starts: np.ndarray  # where each word of the language model begins in `by_word`
    by_word: np.ndarray  # the entries, grouped by that word
    begins_word: np.ndarray  # by token
    open: bool  # whether words outside the tree can be spelt
    oov_unit: float  # the log probability of each token of such a word, or else of each `oov` entry


def prefix_tree(tokenizer: Tokenizer, lm: NgramModel, hot: Sequence[str]) -> tuple[PrefixTree, list[str]]:
    """The tree of the model's, the lexicon's and the hot words, and the texts that its entries number."""
    is_open = tokenizer.unit == "word"
    texts = list(dict.fromkeys(chain(lm.words, hot, tokenizer.words)))
    if hot or len(texts) < CACHE_FROM_WORDS:
        return _build(tokenizer, lm, texts, hot, is_open), texts
    digest = hashlib.sha256(json.dumps([FORMAT_VERSION, lm.spaced, lm.words]).encode())
    digest.update(lm.grams[: len(lm.words) + 1].tobytes())
    digest.update(tokenizer.definition)
    path = files.cache_dir() / "lm" / f"tree-{digest.hexdigest()[:24]}.npz"
    with suppress(OSError, EOFError, ValueError, BadZipFile), np.load(path) as saved:
        return PrefixTree(*(saved[name][()] for name in PrefixTree._fields)), texts
    tree = _build(tokenizer, lm, texts, hot, is_open)
    with suppress(OSError), files.atomic(path) as partial:  # the cache may be read-only
        np.savez(partial, **tree._asdict())
    return tree, texts


def plain_tree(tokenizer: Tokenizer, lm: NgramModel, is_open: bool) -> PrefixTree:
    """The tree of the model's words alone. If it is open, any other tokens can be spelt too."""
    return _build(tokenizer, lm, lm.words, (), is_open)


def written_forms(tokenizer: Tokenizer, typed: str, spaced: bool) -> Iterator[list[str]]:
    """The words that the model could write for a typed one, in this letter case or another."""
    for form in dict.fromkeys((typed, normalize(typed), typed.upper())):
        words = (form if spaced else split_unspaced(form)).split()
        if words and all(tokenizer.spellings(words)):
            yield words


def _build(
    tokenizer: Tokenizer, lm: NgramModel, texts: list[str], hot: Sequence[str], is_open: bool
) -> PrefixTree:
    options: list[list[Spelling]] = [[]] * len(MARKERS) + tokenizer.spellings(texts[len(MARKERS) :])
    begins_word = np.array([token.startswith(WORD_START) for token in tokenizer.tokens])
    if tokenizer.unit == "word" and not lm.spaced:
        # Without spaces, a word of such a script may follow another directly.
        joining = {token: number for number, token in enumerate(tokenizer.tokens) if UNSPACED.match(token)}
        begins_word[list(joining.values())] = True
        for text, spellings in zip(texts, options, strict=True):
            if all(character in joining for character in text):
                spellings.append(tuple(joining[character] for character in text))

    tokens, owners = _sort(options)
    entries = np.zeros(len(owners), ENTRY)
    entries["text"] = owners
    entries["word"] = np.where(owners < len(lm.words), owners, UNKNOWN)
    entries["hot"] = np.fromiter(map(set(hot).__contains__, texts), bool)[owners]
    entries["oov"] = (owners >= len(lm.words)) & ~entries["hot"]
    oov_unit = -np.log(len(tokenizer.tokens) if is_open else max(entries["oov"].sum(), 1))

    nodes, depths = _branch(tokens)

    def sum_below(values: np.ndarray) -> np.ndarray:
        sums = np.append(0, np.cumsum(values, dtype=float))
        return sums[nodes["high"]] - sums[nodes["low"]]

    nodes["mass"] = sum_below(np.exp(lm.grams["log_prob"][entries["word"] + 1]) * ~entries["oov"])
    with np.errstate(divide="ignore"):
        nodes["oov"] = depths * oov_unit if is_open else np.log(sum_below(entries["oov"])) + oov_unit
    lengths = np.count_nonzero(tokens, axis=1)
    for length in np.unique(lengths[entries["hot"]])[::-1]:  # the shortest hot word below a node counts
        above = sum_below(entries["hot"] & (lengths == length)) > 0
        nodes["hot"][above] = depths[above] / length

    by_word = np.flatnonzero(~entries["oov"])
    by_word = by_word[entries["word"][by_word].argsort()]
    word_starts = np.searchsorted(entries["word"][by_word], np.arange(len(lm.words) + 1))
    return PrefixTree(nodes, entries, word_starts, by_word, begins_word, is_open, oov_unit)


def _sort(options: list[list[Spelling]]) -> tuple[np.ndarray, np.ndarray]:
    """All spellings in order, as rows (spellings, longest + 1) padded with 0, and whose each one is."""
    spellings = list(chain.from_iterable(options))
    owners = np.repeat(np.arange(len(options)), np.fromiter(map(len, options), int))
    lengths = np.fromiter(map(len, spellings), int)
    flat = np.fromiter(chain.from_iterable(spellings), np.int32)
    fits = lengths <= MAX_TOKENS
    tokens = np.zeros(
        (fits.sum(), lengths[fits].max(initial=0) + 1), ">i4"
    )  # big-endian rows sort as strings
    tokens[np.arange(tokens.shape[1]) < lengths[fits, None]] = flat[np.repeat(fits, lengths)]
    order = tokens.view(f"S{4 * tokens.shape[1]}")[:, 0].argsort(kind="stable")
    return tokens[order], owners[fits][order]


def _branch(tokens: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The nodes of the tree of these sorted rows, and their depths."""
    lengths = np.count_nonzero(tokens, axis=1)
    shared = np.zeros(len(tokens) + 1, int)  # how many tokens a row has in common with the one above
    shared[1:-1] = np.minimum(
        (tokens[1:] == tokens[:-1]).cumprod(axis=1, dtype=bool).sum(axis=1), lengths[1:]
    )
    columns = [(np.zeros(1, int), np.zeros(1, int), np.zeros(1, int), np.array([len(tokens)]))]
    for depth in range(1, tokens.shape[1]):
        bounds = np.flatnonzero(shared < depth)
        deep = lengths[bounds[:-1]] >= depth
        lows, highs = bounds[:-1][deep], bounds[1:][deep]
        columns.append((np.full(len(lows), depth), tokens[lows, depth - 1], lows, highs))
    depths, keys, lows, highs = map(np.concatenate, zip(*columns, strict=True))

    nodes = np.zeros(len(depths) + 2, NODE)
    inner = nodes[:-2]
    inner["key"], inner["low"], inner["high"] = keys, lows, highs
    ranks = depths * (len(tokens) + 1) + lows
    nodes["first"] = len(inner)
    inner["first"] = np.searchsorted(ranks, ranks + len(tokens) + 1)
    inner["middle"] = np.where(np.diff(nodes["first"][:-1]) > 0, nodes["low"][inner["first"]], highs)
    parents = np.repeat(np.arange(len(inner)), np.diff(nodes["first"][:-1]))
    np.bitwise_or.at(nodes["onward"], parents, np.uint64(1) << (keys[1:] % 64).astype(np.uint64))
    return nodes, np.append(depths, [0, 0])
