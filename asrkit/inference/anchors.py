"""Roughly where a transcript lies in a recording: runs of tokens that the model heard just as written."""

import math

import numpy as np

from asrkit.jit import compiled

MAX_COPIES = 16  # of one run in the transcript, that a heard run is paired with
DRIFT, REACH = (
    10,
    300,
)  # in tokens: how far the next match of a passage may lie off its diagonal, and along it
JUMP_RUNS = 3  # a passage must match so many runs' worth of tokens to count; chance gives one or two


def find_anchors(heard: np.ndarray, written: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Places (A,) in the tokens that were heard, and the places (A,) of the same tokens in the transcript.

    Both rise. Of all such chains of matches, this one matches the most tokens in the fewest passages.
    """
    shares = np.bincount(written) / max(len(written), 1)
    agreement = min(float(shares @ shares), 0.5) or 0.5  # of two tokens, by chance
    size = max(math.ceil(math.log(len(written) + 1) / -math.log(agreement)) + 1, 3)
    ours, theirs = _run_hashes(heard, size), _run_hashes(written, size)
    order = np.argsort(theirs, kind="stable")
    first, last = (np.searchsorted(theirs[order], ours, side) for side in ("left", "right"))
    # Of a run that is written many times, take the copies at about the same share of the way through.
    copies = np.minimum(last - first, MAX_COPIES)
    first += ((last - first - copies + 1) * np.arange(len(ours))) // max(len(ours), 1)
    rows = np.repeat(np.arange(len(ours)), copies)
    columns = order[np.repeat(first + np.cumsum(copies) - 1, copies) - np.arange(len(rows))]
    chain = _best_chain(rows, columns, len(heard), len(written), size)
    return rows[chain], columns[chain]


def _run_hashes(tokens: np.ndarray, size: int) -> np.ndarray:
    hashes = np.zeros(max(len(tokens) - size + 1, 0), np.uint64)
    for offset in range(size):
        hashes = hashes * np.uint64(1_000_003) + tokens[offset : offset + len(hashes)].astype(np.uint64)
    return hashes


@compiled
def _best_chain(rows: np.ndarray, columns: np.ndarray, height: int, width: int, size: int) -> np.ndarray:
    """The indices of the chain's matches. They come by rising row, and within a row by falling column."""
    none = len(rows)
    scores, before = np.zeros(none + 1, np.int32), np.full(none, none, np.int32)
    latest = np.full(height + width + 2 * DRIFT, none, np.int32)  # match on each diagonal
    tree = np.full(width + 1, none, np.int32)  # a Fenwick tree of the best match up to each column
    best = none
    for match in range(none):
        row, column, node = rows[match], columns[match], columns[match]
        while node:
            if scores[tree[node]] > scores[before[match]]:
                before[match] = tree[node]
            node -= node & -node
        scores[match] = scores[before[match]] + size - JUMP_RUNS * size
        diagonal = column - row + height + DRIFT
        for other in latest[diagonal - DRIFT : diagonal + DRIFT + 1]:
            if other != none and 0 < row - rows[other] <= REACH and columns[other] < column:
                score = scores[other] + min(size, row - rows[other], column - columns[other])
                if score >= scores[match]:
                    scores[match], before[match] = score, other
        latest[diagonal], node = match, column + 1
        while node <= width:
            if scores[match] > scores[tree[node]]:
                tree[node] = match
            node += node & -node
        if scores[match] > scores[best]:
            best = match
    chosen = np.zeros(none, np.bool_)
    while best != none:
        chosen[best], best = True, before[best]
    return np.flatnonzero(chosen)
