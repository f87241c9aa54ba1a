"""Hot words and phrases: an Aho-Corasick automaton over words, which says what each word earns."""

import logging
from collections.abc import Sequence

import numpy as np

from asrkit.decoding.prefix_tree import written_forms
from asrkit.jit import inlined
from asrkit.ngram.backoff import find_child
from asrkit.ngram.model import NgramModel
from asrkit.tokenizer import Tokenizer

log = logging.getLogger(__name__)

# The beginnings of the phrases as a tree, numbered breadth first; 0 is the empty one.
BEGINNING = np.dtype(
    [
        ("key", "i4"),  # the text of the last word
        ("first", "i4"),  # the children end at the next one's first
        ("suffix", "i4"),  # the longest shorter ending of it that is in the tree
        ("rest", "i4"),  # the longest ending of it, whole or not, that a phrase goes on from
        ("earned", "i4"),  # the words of all phrases that end here
    ]
)


def hot_phrases(tokenizer: Tokenizer, lm: NgramModel, typed: Sequence[str]) -> list[list[str]]:
    """The words of each phrase as the model writes them, whichever letter case they were typed in."""
    known = {*lm.words, *tokenizer.words} if typed else set()
    phrases = []
    for phrase in typed:
        forms = [
            max(written_forms(tokenizer, word, lm.spaced), key=known.issuperset, default=None)
            for word in phrase.split()
        ]
        if None in forms:
            log.warning(f"The hot word {phrase!r} has a character that the model never saw; it is left out")
        elif forms:
            phrases.append([word for form in forms for word in form or ()])
    return phrases


def phrase_tree(phrases: Sequence[Sequence[str]], texts: Sequence[str]) -> np.ndarray:
    numbers = {text: number for number, text in enumerate(texts)} if phrases else {}
    root: dict = {}  # by word; the key -1 marks the end of a phrase, and holds its length
    for phrase in phrases:
        branch = root
        for word in phrase:
            branch = branch.setdefault(numbers[word], {})
        branch[-1] = len(phrase)
    branches, rows = [root], [(0, 0, 0, 0, 0)]
    firsts = []
    for parent, branch in enumerate(branches):
        firsts.append(len(branches))
        for key in sorted(branch.keys() - {-1}):
            child, branch[key] = branch[key], len(branches)  # from here on, a branch holds numbers
            shorter = rows[parent][2]
            while shorter and key not in branches[shorter]:
                shorter = rows[shorter][2]
            suffix = branches[shorter].get(key, 0) if parent else 0
            rest = len(branches) if child.keys() - {-1} else rows[suffix][3]
            rows.append((key, 0, suffix, rest, child.get(-1, 0) + rows[suffix][4]))
            branches.append(child)
    tree = np.array([*rows, rows[0]], BEGINNING)
    tree["first"] = [*firsts, len(rows)]
    return tree


@inlined
def follow(phrases: np.ndarray, beginning: int, text: int) -> tuple[int, int]:
    """How many bonuses a word earns after this beginning of a phrase, and the beginning after it.

    An unfinished phrase holds one in advance. More would push all that break it off out of the beam.
    """
    advance = beginning > 0
    child = find_child(phrases, phrases, beginning, text)
    while beginning and not child:
        beginning = phrases[beginning].suffix
        child = find_child(phrases, phrases, beginning, text)
    return phrases[child].earned + (phrases[child].rest > 0) - advance, phrases[child].rest
