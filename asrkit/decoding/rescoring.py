"""The second pass: a beam search through a lattice, with a neural LM that takes one piece at each step."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from asrkit.decoding.lattice import FINISH, START, Arc, Lattice, Node, Token
from asrkit.ngram.backoff import advance
from asrkit.ngram.model import BEGIN, END, UNKNOWN, NgramModel

BEAM, WIDTH = 24, 7.0  # the sentences in each step, and how far below the best one a path may lie


Spell = Callable[[int, Sequence[Token]], str]  # a word from its number and its tokens


class NeuralLM(Protocol):
    boundary: int  # the piece before and after a sentence

    def encode(self, word: str) -> Sequence[int]: ...

    def advance(self, state: Any, rows: list[int], pieces: list[int]) -> tuple[np.ndarray, Any]:
        """Give each of the state's `rows` a piece. Return the log-probabilities (K, V) of the next one.

        The state is None at the start. It may be changed in place.
        """


class _Route(NamedTuple):
    """The cheapest way through some words to a node, linked backwards."""

    cost: float
    arc: Arc | None
    before: "_Route | None"


@dataclass
class _Sentence:
    """Some words, of whose last one the neural model may have seen only the first pieces."""

    routes: dict[Node, _Route]
    base: float  # the first pass's score for its best completion, relative to the best path
    context: int  # of the n-gram model
    pieces: Sequence[int]  # those still to come
    gain: float = 0.0  # what the neural model has added for the finished words
    pending: float = 0.0  # and for this word so far
    weight: float = 0.0  # of this word; one outside the n-gram model keeps the score that it has
    row: int = 0  # in the neural model's state

    @property
    def score(self) -> float:
        return self.base + self.gain + min(self.pending, 0)


@dataclass(frozen=True)
class SecondPass:
    """A word's score changes by `weight` times the difference between the two models' log-probabilities."""

    neural: NeuralLM
    ngram: NgramModel
    weight: float

    def best_paths(self, lattice: Lattice, spell: Spell, nbest: int) -> list[tuple[float, list[Token]]]:
        """Each path's score relative to the first pass's best one, and its tokens; best first."""
        context = advance(self.ngram.grams, self.ngram.contexts, 0, BEGIN)[1]
        live = [_Sentence({START: _Route(0.0, None, None)}, 0.0, context, [])]
        finished: list[_Sentence] = []
        state, pieces = None, [self.neural.boundary]
        while live:
            log_probs, state = self.neural.advance(state, [each.row for each in live], pieces)
            candidates = []
            for row, before in enumerate(live):
                for sentence in [before] if before.pieces else self._continuations(before, lattice, spell):
                    piece, *sentence.pieces = sentence.pieces
                    sentence.row = row
                    sentence.pending += sentence.weight * log_probs.item(row, piece)
                    if not sentence.pieces:
                        sentence.gain, sentence.pending = sentence.gain + sentence.pending, 0.0
                    if FINISH in sentence.routes:
                        finished.append(sentence)
                    else:
                        candidates.append((sentence.score, piece, sentence))
            candidates.sort(key=lambda each: -each[0])
            floor = max([each[0] for each in candidates[:1]] + [each.score for each in finished]) - WIDTH
            kept = [each for each in candidates[: max(BEAM, nbest)] if each[0] > floor]
            live, pieces = [each[2] for each in kept], [each[1] for each in kept]
        finished.sort(key=lambda each: -each.score)
        return [(each.score, _tokens(each.routes[FINISH])) for each in finished[:nbest]]

    def _continuations(self, before: _Sentence, lattice: Lattice, spell: Spell) -> Iterator[_Sentence]:
        by_word: dict[tuple[int, str], dict[Node, _Route]] = {}
        for node, route in before.routes.items():
            for arc in lattice.arcs[node]:
                target, cost = arc.target, route.cost + arc.cost
                word = (END, "") if target == FINISH else (target.text, spell(target.text, arc.tokens))
                routes = by_word.setdefault(word, {})
                if target not in routes or cost < routes[target].cost:
                    routes[target] = _Route(cost, arc, route)
        for (number, text), routes in by_word.items():
            base = -min(route.cost + lattice.to_finish[node] for node, route in routes.items())
            known = 0 <= number < len(self.ngram.words)
            log_prob, context = advance(
                self.ngram.grams, self.ngram.contexts, before.context, number if known else UNKNOWN
            )
            pieces, weight = self.neural.encode(text) or [self.neural.boundary], self.weight * known
            yield _Sentence(routes, base, context, pieces, before.gain, -weight * log_prob, weight)


def _tokens(route: _Route | None) -> list[Token]:
    backwards: list[Token] = []
    while route and route.arc:
        backwards += reversed(route.arc.tokens)
        route = route.before
    return backwards[::-1]
