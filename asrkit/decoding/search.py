"""The kernels of CTC prefix beam search."""

from typing import Any, NamedTuple

import numpy as np

from asrkit.decoding.graph import NO_WORD, SPELT_WORD, Graph, end_word, hash_state, hot_bonus, off_tree, step
from asrkit.decoding.hypothesis import SURE
from asrkit.jit import inlined
from asrkit.ngram.backoff import advance
from asrkit.ngram.model import END

IMPOSSIBLE = -1e30
BINS, BINS_PER_NAT = 512, 8  # scores are ranked by a histogram, not by sorting
MAX_WIDTH = 48.0  # within the histogram
CANDIDATES = 8  # room for each place in the beam
SURPLUS = 1.2  # candidates wanted for each place, as recombination will remove some
BEHIND = 0.75  # the share of a prefix's distance from the best one that counts toward its margins

PREFIX = np.dtype(
    [
        ("name", "u8"),  # a hash of the tokens and words
        ("total", "f8"),  # the score over all alignments, with the language model's for the finished words
        ("label", "f8"),  # the same over those that end in the last token,
        ("blank", "f8"),  # and in a blank
        ("ahead", "f4"),  # the look-ahead for the unfinished word
        ("context", "i4"),
        ("node", "i4"),
        ("token", "i4"),
        ("trace", "i4"),  # its last token in the trace; while `fresh`, the one before
        ("text", "i4"),  # while `fresh`, the word that ended before the last token
        ("next", "i4"),  # in a bucket of the hash table, or a bin of the histogram
        ("fresh", "i4"),
        ("phrase", "i4"),  # how much of a hot phrase its last words are
    ],
    align=True,
)
# The tokens of all prefixes as a tree, in which parents come first and 0 is the root.
# A token's margin is the least by which a prefix with it has beaten one without it that had the same future.
TRACE = np.dtype(
    [(name, "i4") for name in ("parent", "token", "text", "start", "end")]
    + [("log_prob", "f4"), ("margin", "f4")]
)
# A prefix that gave way to one with the same future, whose last token is `into` of the trace.
MERGE = np.dtype([("into", "i4"), ("frame", "i4"), ("cost", "f4"), ("last", TRACE)])


class Beam(NamedTuple):
    prefixes: np.ndarray  # roughly best first
    candidates: np.ndarray
    buckets: np.ndarray  # a power of two
    bins: np.ndarray
    trace: np.ndarray
    merges: np.ndarray  # empty unless a lattice is wanted; `into` of row 0 counts the others
    width: float  # how far below the best score a prefix may lie
    nbest: int


@inlined
def search(
    graph: Graph, beam: Beam, log_probs: np.ndarray, ranked: np.ndarray, frame: int, size: int, traced: int
) -> tuple[int, int, int]:
    """Take frames (T, V), whose tokens are `ranked` best first, until they end or the beam needs room.

    The last three arguments, the counts of frames, prefixes and traced tokens, are returned updated.
    """
    for t in range(len(log_probs)):
        if _needs_room(beam, traced):
            break
        count = _extend(graph, beam, log_probs[t], ranked[t], size)
        merged = beam.merges[0].into if len(beam.merges) else 0
        size = _select(beam, count, frame, log_probs[t])
        for index in range(size):
            prefix = beam.prefixes[index]
            if prefix.fresh:
                _begin_token(beam.trace[traced], prefix, frame, log_probs[t])
                prefix.trace, traced = traced, traced + 1
            elif prefix.token == ranked[t, 0] and beam.trace[prefix.trace].end == frame:
                held = beam.trace[prefix.trace]
                held.end, held.log_prob = frame + 1, max(held.log_prob, log_probs[t, prefix.token])
        for index in range(merged, beam.merges[0].into if len(beam.merges) else 0):
            merge = beam.merges[index + 1]
            merge.into = beam.prefixes[merge.into].trace
        frame += 1
    return frame, size, traced


@inlined
def _needs_room(beam: Beam, traced: int) -> bool:
    """Whether the next frame could overfill the trace or the merges."""
    merges_full = len(beam.merges) > 0 and beam.merges[0].into + len(beam.candidates) >= len(beam.merges)
    return merges_full or traced + len(beam.prefixes) > len(beam.trace)


@inlined
def _begin_token(new: Any, prefix: Any, frame: int, row: np.ndarray) -> None:
    new.parent, new.token, new.text = prefix.trace, prefix.token, prefix.text
    new.start, new.end, new.log_prob, new.margin = frame, frame + 1, row[prefix.token], SURE


@inlined
def _note_merge(beam: Beam, winner: int, loser: Any, frame: int, row: np.ndarray) -> None:
    """`into` is the winner's place in the beam, until its token is in the trace."""
    beam.merges[0].into += 1
    merge = beam.merges[beam.merges[0].into]
    merge.into, merge.frame, merge.cost = winner, frame, beam.prefixes[winner].total - loser.total
    if loser.fresh:
        _begin_token(merge.last, loser, frame, row)
    else:
        merge.last = beam.trace[loser.trace]


@inlined
def _extend(graph: Graph, beam: Beam, row: np.ndarray, ranked: np.ndarray, size: int) -> int:
    """Fill the candidates with the prefixes after one more frame, and count them."""
    weights, bins, candidates = graph.weights, beam.bins, beam.candidates
    _fill(beam.buckets, np.int64(-1))
    _fill(bins, np.int64(0))
    ceiling = beam.prefixes[0].total + beam.prefixes[0].ahead + row[ranked[0]] + 8
    best = IMPOSSIBLE
    for index in range(size):
        old, new = beam.prefixes[index], candidates[index]
        candidates[index] = old
        new.blank, new.label, new.fresh = old.total + row[0], old.label + row[old.token], 0
        bucket = np.int64(new.name >> np.uint64(33)) & (len(beam.buckets) - 1)
        new.next, beam.buckets[bucket] = beam.buckets[bucket], index
        rank = max(new.blank, new.label) + new.ahead
        best = max(best, rank)
        bins[_bin(ceiling - rank)] += 1

    # The likeliest extensions come first, so the floor that a candidate must reach rises early.
    count, wanted, above, last_bin, floor = (
        size,
        SURPLUS * len(beam.prefixes),
        size,
        BINS - 1,
        best - beam.width,
    )
    for token in ranked:
        if token == 0:
            continue
        begins, bit = graph.tree.begins_word[token], np.uint64(1) << np.uint64(token & 63)
        reach = row[token] + max(weights.hotword_bonus, 0) + 1 / BINS_PER_NAT
        if beam.prefixes[0].total + beam.prefixes[0].ahead + reach + max(weights.word_bonus, 0) < floor:
            break
        reach += max(weights.word_bonus, 0) * begins
        for index in range(size):
            old = beam.prefixes[index]
            if old.total + old.ahead + reach < floor:
                break
            acoustic = (old.blank if token == old.token else old.total) + row[token]
            node = graph.tree.nodes[old.node]
            goes_on = (old.node != 0 or not begins) and (
                node.onward & bit != 0 or acoustic + off_tree(graph, np.int64(old.node)) >= floor
            )
            # Choice -1 goes on within the word; the others end it as one of its homophones.
            endings = max(node.middle - node.low, int(graph.tree.open or old.node == 0)) * begins
            for choice in range(-1 if goes_on else 0, endings):
                score, context, start, text = acoustic, old.context, old.node, NO_WORD
                phrase = np.int64(old.phrase)
                if choice >= 0:
                    gain, context, text = end_word(graph, np.int64(context), np.int64(start), choice)
                    bonus, phrase = hot_bonus(graph, phrase, np.int64(text))
                    score, start = score + gain + bonus + weights.word_bonus, 0
                if score + max(weights.hotword_bonus, 0) < floor:
                    continue
                gain, ahead, context, child = step(graph, context, start, token)
                score += gain
                if score + ahead < floor:
                    continue
                name = (old.name ^ np.uint64(token + (text << 24))) * np.uint64(0x9E3779B97F4A7C15)
                name ^= name >> np.uint64(29)
                other = beam.buckets[np.int64(name >> np.uint64(33)) & (len(beam.buckets) - 1)]
                while other >= 0 and candidates[other].name != name:
                    other = candidates[other].next
                if other >= 0:  # already in the beam; the stronger alignment gives the token its time
                    new = candidates[other]
                    if score > max(new.label, new.blank):
                        new.trace, new.text, new.fresh = old.trace, text, 1
                    new.label = _log_add(new.label, score)
                elif count < len(candidates):
                    new = candidates[count]
                    new.name, new.label, new.blank, new.ahead = name, score, IMPOSSIBLE, ahead
                    new.context, new.node, new.token, new.phrase = context, child, token, phrase
                    new.trace, new.text, new.fresh = old.trace, text, 1
                    count += 1
                    place = _bin(ceiling - score - ahead)
                    bins[place] += 1
                    above += place <= last_bin
                    while above - bins[last_bin] >= wanted:
                        above -= bins[last_bin]
                        floor = max(floor, ceiling - last_bin / BINS_PER_NAT)
                        last_bin -= 1
                floor = max(floor, score + ahead - beam.width)
    return count


@inlined
def _select(beam: Beam, count: int, frame: int, row: np.ndarray) -> int:
    """Make the best candidates the new prefixes, and count them."""
    candidates, prefixes, bins = beam.candidates, beam.prefixes, beam.bins
    best = IMPOSSIBLE
    for index in range(count):
        new = candidates[index]
        new.total = _log_add(new.blank, new.label)
        best = max(best, new.total + new.ahead)
    _fill(bins, np.int64(-1))
    _fill(beam.buckets, np.int64(-1))
    for index in range(count - 1, -1, -1):
        new = candidates[index]
        place = _bin(best - new.total - new.ahead)
        new.next, bins[place] = bins[place], index
    size = 0
    for place in range(int(beam.width * BINS_PER_NAT)):
        index = bins[place]
        while index >= 0 and size < len(prefixes):
            new = candidates[index]
            index = new.next
            # When places are short, a prefix gives way to `nbest` better ones that have the same future.
            bucket = hash_state(new.context, new.node, new.token) & (len(beam.buckets) - 1)
            other, better = beam.buckets[bucket] if count > len(prefixes) else -1, 0
            while other >= 0 and better < beam.nbest:
                rival = prefixes[other]
                if rival.context == new.context and rival.node == new.node and rival.token == new.token:
                    stronger = rival.total >= new.total and rival.label >= new.label
                    better += stronger and rival.phrase == new.phrase
                    # A contest between two prefixes that are both far behind says little about the best.
                    margin = rival.total - new.total + BEHIND * (best - rival.total - rival.ahead)
                    if better == beam.nbest and margin < SURE:
                        note_margin(beam.trace, rival, new, margin)
                        if len(beam.merges):
                            _note_merge(beam, other, new, frame, row)
                other = rival.next
            if better < beam.nbest:
                new.next, beam.buckets[bucket] = beam.buckets[bucket], size
                prefixes[size] = new
                size += 1
    return size


@inlined
def note_margin(trace: np.ndarray, winner: Any, loser: Any, margin: float) -> None:
    """Lower the margins of the words in which a prefix differs from a worse one that ends alike."""
    ours, our_text = _last_word(trace, winner.trace, winner.text if winner.fresh else NO_WORD)
    theirs, their_text = _last_word(trace, loser.trace, loser.text if loser.fresh else NO_WORD)
    while our_text == their_text and (our_text != SPELT_WORD or ours == theirs):
        if ours == theirs or min(ours, theirs) == 0:
            return  # the same words, timed or pronounced otherwise
        ours, our_text = _last_word(trace, ours, NO_WORD)
        theirs, their_text = _last_word(trace, theirs, NO_WORD)
    # At least one token is marked, as for a homophone or a word that the loser inserts.
    trace[ours].margin = min(trace[ours].margin, margin)
    while ours != theirs:
        if ours > theirs:
            trace[ours].margin, ours = min(trace[ours].margin, margin), trace[ours].parent
        else:
            theirs = trace[theirs].parent


@inlined
def _last_word(trace: np.ndarray, token: int, text: int) -> tuple[int, int]:
    """The last token and the text of the last finished word. `text` is the word that `token` ends, if any."""
    while text == NO_WORD and token:
        token, text = trace[token].parent, trace[token].text
    return token, text


@inlined
def note_endings(trace: np.ndarray, endings: np.ndarray, winner: int) -> None:
    for index in range(len(endings)):
        margin = endings[winner].total - endings[index].total
        if margin < SURE:
            note_margin(trace, endings[winner], endings[index], margin)


@inlined
def conclude(graph: Graph, prefixes: np.ndarray, endings: np.ndarray) -> int:
    """Fill `endings` with the ways to end the sentence, with their `total` and last `text`; count them."""
    count = 0
    for index in range(len(prefixes)):
        old = prefixes[index]
        node = graph.tree.nodes[old.node]
        for choice in range(max(node.middle - node.low, 1)):
            gain, context, text = end_word(graph, np.int64(old.context), np.int64(old.node), choice)
            bonus, phrase = hot_bonus(graph, np.int64(old.phrase), np.int64(text))
            gain += bonus - graph.weights.hotword_bonus * (phrase > 0)
            gain += graph.weights.lm_weight * advance(graph.grams, graph.contexts, context, np.int64(END))[0]
            if gain > -np.inf and count < len(endings):
                ending = endings[count]
                ending.total, ending.trace, ending.text = old.total + gain, old.trace, text
                ending.fresh = 1  # the end of the sentence stands for its last token
                count += 1
    return count


@inlined
def mark_ancestors(trace: np.ndarray, marks: np.ndarray) -> None:
    """Add to the marked tokens of the trace all that come before them."""
    for index in range(len(marks) - 1, 0, -1):
        if marks[index]:
            marks[trace[index].parent] = True


@inlined
def _fill(array: np.ndarray, value: int) -> None:
    for index in range(len(array)):
        array[index] = value


@inlined
def _bin(distance: float) -> int:
    return int(min(max(distance * BINS_PER_NAT, 0.0), BINS - 1.0))


@inlined
def _log_add(a: float, b: float) -> float:
    high, low = max(a, b), min(a, b)
    return high if low - high < -12 else high + np.log(np.float32(1) + np.exp(np.float32(low - high)))
