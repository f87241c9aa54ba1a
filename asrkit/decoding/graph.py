"""What the language model makes of each token and each finished word: the graph that the search walks.

A state is a context of the language model and a node of the prefix tree. Its look-ahead is the probability,
in that context, of all words below the node. A context with no n-gram for any of them backs off at once,
so that hypotheses with the same future meet in one state before their word ends.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from asrkit.decoding.hotwords import follow
from asrkit.decoding.prefix_tree import PrefixTree
from asrkit.jit import inlined
from asrkit.ngram.backoff import advance, find_child, lower_bound
from asrkit.ngram.model import UNKNOWN, NgramModel

NO_WORD, SPELT_WORD = -1, -2  # in place of an entry's text
ARC = np.dtype(
    [(name, "i4") for name in ("context", "node", "token", "new_context", "new_node")]
    + [("score", "f4"), ("ahead", "f4")]
)
SUM = np.dtype([("key", "i8"), ("mass", "f8")])
# Of any word outside the model. Its own <unk> may mean one such word, all of them, or nothing.
OOV_LOG_PROB = float(np.log(0.02))
LOOK_AHEAD_SHARE = 0.85  # in full, it prunes a rare word before the audio has spoken for it
ARCS = 1 << 15
SPARE_SUMS = 1 << 22


class Weights(NamedTuple):
    lm_weight: float
    word_bonus: float
    blank_penalty: float
    oov_penalty: float
    hotword_bonus: float


class Graph(NamedTuple):
    """It caches what it works out, so it serves one thread at a time."""

    grams: np.ndarray
    contexts: np.ndarray
    tree: PrefixTree
    phrases: np.ndarray  # the hot ones
    weights: Weights
    arcs: np.ndarray  # recent steps under these weights; a prefix tries the same ones frame after frame
    # Running sums of each context's probabilities, in the tree's order.
    sums: np.ndarray
    spans: np.ndarray  # (contexts, 2): where they are in `sums`; row 0 says how much of that is used
    scattered: np.ndarray  # by entry
    # (2, words of 64 bits): a bit for each entry, and for each word of those; zero between uses.
    hit: np.ndarray


def new_graph(lm: NgramModel, tree: PrefixTree, phrases: np.ndarray, weights: Weights) -> Graph:
    all_sums = len(lm.grams) * int(np.diff(tree.word_starts).max()) + len(lm.contexts)
    sums = np.empty(len(tree.entries) + min(all_sums, SPARE_SUMS), SUM)
    arcs, spans = np.zeros(ARCS, ARC), np.zeros((len(lm.contexts), 2), np.int32)
    scattered, hit = (
        np.empty(len(tree.entries), np.float32),
        np.zeros((2, len(tree.entries) // 64 + 1), np.int64),
    )
    return Graph(lm.grams, lm.contexts, tree, phrases, weights, arcs, sums, spans, scattered, hit)


@inlined
def step(graph: Graph, context: int, node: int, token: int) -> tuple[float, float, int, int]:
    """Take a token within a word: the score, the look-ahead (-inf if it leads nowhere), and the new state."""
    place, known = _cached_arc(graph, context, node, token)
    arc = graph.arcs[place]
    if not known:
        arc.score, arc.ahead, arc.new_context, arc.new_node = _work_out(graph, context, node, token)
    return arc.score, arc.ahead, arc.new_context, arc.new_node


@inlined
def end_word(graph: Graph, context: int, node: int, choice: int) -> tuple[float, int, int]:
    """End a node's word as homophone `choice`: the score (-inf if it cannot), new context and text."""
    place, known = _cached_arc(graph, context, node, -1 - choice)
    arc = graph.arcs[place]
    if not known:
        arc.score, arc.new_context, arc.new_node = _work_out_ending(graph, context, node, choice)
    return arc.score, arc.new_context, arc.new_node


@inlined
def off_tree(graph: Graph, node: int) -> float:
    """About the most that a token scores, with its look-ahead, if the node has no child for it."""
    tree, weights = graph.tree, graph.weights
    if not tree.open:
        return -np.inf
    return weights.lm_weight * (tree.nodes[node].oov + tree.oov_unit + OOV_LOG_PROB) - weights.oov_penalty


@inlined
def _cached_arc(graph: Graph, context: int, node: int, token: int) -> tuple[int, bool]:
    """The place of a step in the cache, and whether it is filled in."""
    place = hash_state(context, node, token) & (ARCS - 1)
    arc = graph.arcs[place]
    known = arc.context == context and arc.node == node and arc.token == token
    arc.context, arc.node, arc.token = context, node, token
    return place, known


@inlined
def hash_state(context: int, node: int, token: int) -> int:
    return (context * 0x9E3779B1 + node * 0x85EBCA6B >> 12) + token


@inlined
def _work_out(graph: Graph, context: int, node: int, token: int) -> tuple[float, float, int, int]:
    tree, weights = graph.tree, graph.weights
    child = find_child(tree.nodes, tree.nodes, node, token)
    settled = 0.0
    if child == 0:
        if not tree.open or (node > 0 and tree.begins_word[token]):
            return 0.0, -np.inf, 0, 0
        child, settled = len(tree.nodes) - 2, tree.nodes[node].oov + tree.oov_unit
    below = tree.nodes[child]
    mass, backoff, kept = 0.0, 0.0, 0
    while context:
        own = (
            _mass(graph, context, np.int64(below.low), np.int64(below.high))
            if below.low < below.high
            else -1.0
        )
        if own >= 0:
            mass += own * np.exp(backoff) if kept else own
            kept = kept or context
        if kept:
            backoff += graph.contexts[context].backoff
        else:
            settled += graph.contexts[context].backoff
        context = graph.contexts[context].suffix
    mass += below.mass * np.exp(backoff) if kept else below.mass
    ahead = -np.inf
    if below.low < below.high:
        ahead = LOOK_AHEAD_SHARE * weights.lm_weight * np.log(min(mass + 1e-30, 1.0))
    if below.oov > -np.inf:
        ahead = max(ahead, weights.lm_weight * (backoff + OOV_LOG_PROB + below.oov) - weights.oov_penalty)
    return weights.lm_weight * settled, ahead + weights.hotword_bonus * below.hot, kept, child


@inlined
def _work_out_ending(graph: Graph, context: int, node: int, choice: int) -> tuple[float, int, int]:
    tree, weights, here = graph.tree, graph.weights, graph.tree.nodes[node]
    if node == 0:
        return 0.0, context, NO_WORD
    text, log_prob = SPELT_WORD, here.oov
    if here.low < here.middle:
        entry = tree.entries[here.low + choice]
        if not entry.oov:
            log_prob, context = advance(graph.grams, graph.contexts, context, entry.word)
            return weights.lm_weight * log_prob, context, entry.text
        text, log_prob = entry.text, tree.oov_unit
    elif not tree.open:
        return -np.inf, 0, NO_WORD
    while context:
        log_prob += graph.contexts[context].backoff
        context = graph.contexts[context].suffix
    _, context = advance(graph.grams, graph.contexts, 0, UNKNOWN)
    return weights.lm_weight * (log_prob + OOV_LOG_PROB) - weights.oov_penalty, context, text


@inlined
def hot_bonus(graph: Graph, phrase: int, text: int) -> tuple[float, int]:
    """What a finished word earns after the beginning `phrase` of a hot phrase, and the next beginning."""
    if text == NO_WORD or graph.weights.hotword_bonus == 0:
        return 0.0, phrase
    earned, phrase = follow(graph.phrases, phrase, text)
    return graph.weights.hotword_bonus * earned, phrase


@inlined
def _mass(graph: Graph, context: int, low: int, high: int) -> float:
    """The probability of the context's own n-grams among these entries, or -1 if it has none."""
    if graph.spans[context, 0] == 0:
        _sum_up(graph, context)
    stop = np.int64(graph.spans[context, 1])
    first = lower_bound(graph.sums, np.int64(graph.spans[context, 0]), stop, low)
    if first == stop or graph.sums[first].key >= high:
        return -1.0
    last = lower_bound(graph.sums, first + 1, min(stop, first + high - low), high)
    return graph.sums[last - 1].mass - graph.sums[first - 1].mass


@inlined
def _sum_up(graph: Graph, context: int) -> None:
    tree, sums, spans, scattered, hit = graph.tree, graph.sums, graph.spans, graph.scattered, graph.hit
    if spans[0, 1] + len(tree.entries) >= len(sums):
        for other in range(len(spans)):
            spans[other, 0] = spans[other, 1] = 0
    # To sort them, scatter the probabilities over the entries and gather those that were hit.
    for gram in range(graph.contexts[context].first, graph.contexts[context + 1].first):
        word = graph.grams[gram].key
        for index in range(tree.word_starts[word], tree.word_starts[word + 1]):
            entry = tree.by_word[index]
            scattered[entry] = np.exp(graph.grams[gram].log_prob)
            hit[0, entry >> 6] |= 1 << (entry & 63)
            hit[1, entry >> 12] |= 1 << (entry >> 6 & 63)
    start = stop = spans[0, 1] + 1
    sums[start - 1].mass = 0
    for high in range(len(scattered) // 4096 + 1):
        while hit[1, high]:
            low = _take_bit(hit, 1, high)
            while hit[0, low]:
                sums[stop].key = entry = _take_bit(hit, 0, low)
                sums[stop].mass = sums[stop - 1].mass + scattered[entry]
                stop += 1
    spans[context, 0], spans[context, 1], spans[0, 1] = start, stop, stop


@inlined
def _take_bit(bits: np.ndarray, row: int, word: int) -> int:
    """Clear a word's lowest bit, and return its place in the row."""
    value = bits[row, word]
    bits[row, word] = value & (value - 1)
    return 64 * word + trailing_zeros(value)  # type: ignore[call-arg]
