"""sclite's alternatives: in `i { cannot / can not } { uh / @ } go`, any one of each group is right."""

import re
from collections.abc import Callable, Sequence
from itertools import product

import numpy as np

# Text as a row of slots, each with its options. Plain text is one slot with one option.
Slots = list[list[str]]

MAX_OPTIONS = 100  # of one group, with those of the groups inside it
MAX_DEPTH = 10
MAX_CELLS = 25_000_000  # reference words times hypothesis words, in an utterance with alternatives


def parse(text: str) -> Slots:
    """
    >>> parse("i { can { not / @ } / cannot } go")
    [['i'], ['can not', 'can', 'cannot'], ['go']]
    """
    if "{" not in text or "/" not in text.partition("{")[2].rpartition("}")[0]:
        return [[text]]
    groups: list[list[Slots]] = [[[]]]  # those that are open, each with the slots of its options so far
    for piece in re.split("([{}])", text):
        if piece == "{":
            groups.append([[]])
        elif piece == "}" and len(groups) > 1:
            options = []
            for slots in groups.pop():
                for parts in product(*slots):
                    options.append(" ".join(word for word in " ".join(parts).split() if word != "@"))
                    if len(options) > MAX_OPTIONS:
                        raise ValueError(f"more than {MAX_OPTIONS} alternatives in one place; keep fewer")
            groups[-1][-1].append(options)
        elif piece == "}" or len(groups) > MAX_DEPTH:
            break
        else:
            first, *others = piece.split("/") if len(groups) > 1 else [piece]
            groups[-1][-1] += [[first.strip()]] * bool(first.strip())
            groups[-1] += [[[other.strip()]] for other in others]
    else:
        if len(groups) == 1:
            return groups[0][0]
    raise ValueError(f"braces that do not match, or lie over {MAX_DEPTH} deep; write them as {{ a / b }}")


def closest(slots: Slots, hypothesis: str, split: Callable[[str], Sequence[str]] = str.split) -> str:
    """The reading with the fewest errors and, among those, the fewest substitutions, as sclite prefers."""
    numbers: dict[str, int] = {}
    heard = np.array([numbers.setdefault(word, len(numbers)) for word in split(hypothesis)], np.int64)
    coded = [[[numbers.get(word, -1) for word in split(option)] for option in slot] for slot in slots]
    if sum(len(option) + 1 for slot in coded for option in slot) * len(heard) > MAX_CELLS:
        raise ValueError("too long to align with alternatives; split the utterance")
    error = len(heard) + 1  # the cost of one; a substitution costs 1 more
    inserted = error * np.arange(len(heard) + 1)

    def advance(costs: np.ndarray, words: list[int], heard: np.ndarray) -> np.ndarray:
        """From the cost of each prefix of `heard` before these words to its cost after them."""
        for word in words:
            step = costs + error
            step[1:] = np.minimum(step[1:], costs[:-1] + (error + 1) * (heard != word))
            costs = np.minimum.accumulate(step - inserted) + inserted
        return costs

    rests = [inserted]  # the least cost of the slots that follow, the last slot's first
    for options in coded[:0:-1]:
        rests.append(np.min([advance(rests[-1], option[::-1], heard[::-1]) for option in options], 0))
    chosen, costs = [], inserted
    for slot, options, rest in zip(slots, coded, reversed(rests), strict=True):
        tried = [advance(costs, option, heard) for option in options]
        best = int(np.argmin([(each + rest[::-1]).min() for each in tried]))
        chosen.append(slot[best])
        costs = tried[best]
    return " ".join(filter(None, chosen))
