"""A grammar's sentences as an automaton over words, and that as a language model for the search."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache

import numpy as np

from asrkit.decoding.grammar import (
    MAX_DEPTH,
    Choice,
    Expression,
    Grammar,
    Reference,
    Repeat,
    Series,
    Tag,
    Words,
)
from asrkit.errors import UserError
from asrkit.ngram.model import BEGIN, CONTEXT, END, GRAM, MARKERS, NgramModel

MAX_STEPS = 250_000  # to compile; a phrase list takes about two for each word

Tags = tuple  # linked backwards: (the last tag, those before it), or empty


class Automaton:
    """A node takes a word or notes a tag, or neither, and leads on to others in order of preference."""

    def __init__(self, grammar: Grammar, split: Callable[[str], list[str]]) -> None:
        """`split` gives the words of typed text as the model writes them."""
        self._name, self._split = grammar.name, cache(split)
        self._numbers: dict[str, int] = {}
        self._labels: list[int | str | None] = [END]
        self._targets: list[list[int]] = [[]]
        self._entries: dict[tuple[str, int], int] = {}  # by rule, and the node that follows it
        self._open: set[str] = set()
        self._steps = 0
        top, self._rules = grammar.parse()
        self._start = self._build(top, 0, 0)
        del self._rules, self._entries, self._split

    def follow(self, words: Sequence[str]) -> tuple[tuple[str, ...], bool]:
        """The tags of a sentence, and whether another word may follow it."""
        reached = self._reach([(self._start, ())])[0]
        for number in map(self._numbers.get, words):
            reached = self._reach(
                (self._targets[node][0], tags)
                for node, tags in reached.items()
                if self._labels[node] == number
            )[0]
        backwards, tags = [], reached[0]
        while tags:
            tag, tags = tags
            backwards.append(tag)
        return tuple(reversed(backwards)), len(reached) > 1

    def language_model(self, spaced: bool) -> NgramModel:
        """A model that gives each sentence the probability 1, and all else 0.

        Its contexts are the states, which never back off, and the arcs, which back off freely to their state.
        """
        states = self._determinize()
        arcs = np.array([arc for state in states for arc in state], np.int32).reshape(-1, 2)
        if not any(state and state[0][0] == END for state in map(states.__getitem__, arcs[:, 1])):
            raise UserError(f"{self._name}: it allows no sentence; write a phrase on each line, or JSGF")
        words = [*MARKERS, *self._numbers]
        first_state = 1 + len(words)
        first_arc = first_state + len(states)
        grams = np.zeros(first_arc + len(arcs), GRAM)
        contexts = np.zeros(len(grams) + 1, CONTEXT)
        grams["key"][1:first_state], grams["key"][first_arc:] = np.arange(len(words)), arcs[:, 0]
        contexts["first"] = len(grams)
        contexts["first"][0], contexts["first"][1 : first_state + 1] = 1, first_arc
        contexts["first"][first_state + 1 : first_arc + 1] = first_arc + np.cumsum(list(map(len, states)))
        contexts["backoff"][first_state:first_arc] = -np.inf
        contexts["suffix"][1 + BEGIN], contexts["suffix"][first_arc:-1] = (
            first_state,
            first_state + arcs[:, 1],
        )
        return NgramModel(
            words, [len(words), len(states) + len(arcs), 0], grams, contexts, self._name, spaced
        )

    def _build(self, expression: Expression, after: int, depth: int) -> int:
        """The first node of a path through `expression` to the node `after`."""
        if depth > MAX_DEPTH:
            raise UserError(f"{self._name}: brackets and rules nest more than {MAX_DEPTH} deep; flatten it")
        self._spend(1)
        match expression:
            case Words(text, line):
                try:
                    words = self._split(text)
                except UserError as error:
                    raise UserError(f"{self._name}:{line}: {error}") from None
                self._spend(len(words))
                for word in reversed(words):
                    after = self._add(
                        self._numbers.setdefault(word, len(MARKERS) + len(self._numbers)), [after]
                    )
                return after
            case Tag(text):
                return self._add(text, [after])
            case Series(items):
                for item in reversed(items):
                    after = self._build(item, after, depth + 1)
                return after
            case Choice(items):
                return self._add(None, [self._build(item, after, depth + 1) for item in items])
            case Repeat(item):
                again = self._add(None, [after])
                self._targets[again].insert(0, first := self._build(item, again, depth + 1))
                return first
            case Reference(name, line):
                if (name, after) not in self._entries:
                    if name in self._open:
                        raise UserError(
                            f"{self._name}:{line}: <{name}> may refer to itself only at its very end; "
                            "repeat with + or * instead"
                        )
                    self._entries[name, after] = entry = self._add(None, [])
                    self._open.add(name)
                    self._targets[entry].append(self._build(self._rules[name], after, depth + 1))
                    self._open.remove(name)
                return self._entries[name, after]

    def _add(self, label: int | str | None, targets: list[int]) -> int:
        self._labels.append(label)
        self._targets.append(targets)
        return len(self._labels) - 1

    def _reach(self, starts: Iterable[tuple[int, Tags]]) -> tuple[dict[int, Tags], int]:
        """The nodes that take the next word, with the tags on the preferred way to each; and the steps."""
        reached, seen, waiting, steps = {}, set(), list(starts)[::-1], 0
        while waiting:
            (node, tags), steps = waiting.pop(), steps + 1
            if node not in seen:
                seen.add(node)
                if isinstance(label := self._labels[node], int):
                    reached[node] = tags
                else:
                    tags = tags if label is None else (label, tags)
                    waiting += [(target, tags) for target in reversed(self._targets[node])]
        return reached, steps

    def _determinize(self) -> list[list[tuple[int, int]]]:
        """Each state's arcs, (word, next state), sorted by word. State 0 is the start."""
        sets = [frozenset([self._start])]
        numbers, states = {sets[0]: 0}, []
        for nodes in sets:
            reached, steps = self._reach([(node, ()) for node in nodes])
            self._spend(steps)
            by_word: dict = {}
            for node in reached:
                by_word.setdefault(self._labels[node], []).extend(self._targets[node])
            arcs = []
            for word in sorted(by_word):
                if (targets := frozenset(by_word[word])) not in numbers:
                    numbers[targets] = len(sets)
                    sets.append(targets)
                arcs.append((word, numbers[targets]))
            states.append(arcs)
        return states

    def _spend(self, steps: int) -> None:
        self._steps += steps
        if self._steps > MAX_STEPS:
            raise UserError(
                f"{self._name}: too large (over {MAX_STEPS:,} steps to compile); "
                "split it, or use a language model for so many sentences"
            )
