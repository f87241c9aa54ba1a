"""The word sequences that came close in a search, as a graph.

The search's trace is a tree of tokens, and a merge says that another past led to a token at some extra cost.
Walking back from the end through both gives every path with its distance from the best one.
"""

import heapq
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

import numpy as np

from asrkit.decoding.graph import NO_WORD

MOST_ARCS = 30  # for each frame; the nearest paths come first


class Token(NamedTuple):
    """A row of the trace."""

    parent: int
    token: int
    text: int  # the word that ended before it, if one did
    start: int
    end: int
    log_prob: float
    margin: float


class Node(NamedTuple):
    """The end of a word."""

    last: int  # its last token in the trace
    text: int
    merges: int  # how many of that token's merges came before the next word


START, FINISH = Node(0, NO_WORD, 0), Node(-1, NO_WORD, 0)


class Arc(NamedTuple):
    """A word, which its target names. An arc to FINISH ends with a token that stands for the end."""

    target: Node
    cost: float  # what a path loses by it
    tokens: tuple[Token, ...]


class Lattice:
    def __init__(self, trace: np.ndarray, merges: np.ndarray, endings: np.ndarray, frames: int, width: float):
        """It holds the paths that lie less than `width` below the best of the search's `endings`."""
        self.arcs: dict[Node, list[Arc]] = defaultdict(list)
        self.to_finish: dict[Node, float] = {}  # the least cost from each node on
        self._trace, self._merges = trace, merges[np.argsort(merges["into"], kind="stable")]
        self._bounds = np.searchsorted(self._merges["into"], np.arange(len(trace) + 1))
        self._frames = self._merges["frame"].tolist()
        best = endings["total"].max()
        ends = [
            (best - total, Token(last, 0, text, frames, frames, 0.0, 0.0))
            for total, last, text in endings[["total", "trace", "text"]].tolist()
        ]
        order, room = count(), MOST_ARCS * (frames + 1)
        waiting = [(0.0, next(order), FINISH)]
        while waiting:
            behind, _, node = heapq.heappop(waiting)
            if node in self.to_finish:
                continue
            self.to_finish[node] = behind
            if node == START:
                continue
            arcs: dict[tuple, Arc] = {}
            choices = ends if node == FINISH else self._pasts(node.last, node.merges)
            for source, cost, tokens in self._words(choices, (width - behind) * (room > 0), ()):
                key = source, *(each.token for each in tokens)
                if key not in arcs or cost < arcs[key].cost:
                    arcs[key] = Arc(node, cost, tokens)
            for (source, *_), arc in arcs.items():
                self.arcs[source].append(arc)
                heapq.heappush(waiting, (behind + arc.cost, next(order), source))
            room -= len(arcs)

    def _pasts(self, index: int, merges: int) -> list[tuple[float, Token]]:
        """The ways to a token of the trace, with their costs: its own, and those of its first merges."""
        first = self._bounds[index]
        cheapest: dict[tuple, tuple[float, Token]] = {}
        for _, _, cost, row in self._merges[first : first + merges].tolist():
            token = Token(*row)
            if cost < cheapest.setdefault(token[:3], (cost, token))[0]:
                cheapest[token[:3]] = cost, token
        return [(0.0, Token(*self._trace.item(index))), *cheapest.values()]

    def _words(
        self, choices: list[tuple[float, Token]], budget: float, after: tuple[Token, ...]
    ) -> Iterator[tuple[Node, float, tuple[Token, ...]]]:
        """Follow each choice back to where its word began."""
        for cost, token in choices:
            if cost > budget:
                continue
            first, stop = self._bounds[token.parent : token.parent + 2].tolist()
            merges, tokens = bisect_left(self._frames, token.start, first, stop) - first, (token, *after)
            if token.parent == 0 or token.text != NO_WORD:
                yield Node(token.parent, token.text, merges) if token.parent else START, cost, tokens
                continue
            for source, more, word in self._words(self._pasts(token.parent, merges), budget - cost, tokens):
                yield source, cost + more, word
