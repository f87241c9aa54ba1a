"""Edit distances and alignments between references and hypotheses that are already normalised."""

import re
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import Levenshtein

from asrkit.text.normalizer import UNSPACED

_SPACE_BESIDE_UNSPACED = f" (?:(?={UNSPACED.pattern})|(?<={UNSPACED.pattern} ))"


class Counts(NamedTuple):
    """One value for each utterance."""

    words: np.ndarray
    errors: np.ndarray
    substitutions: np.ndarray
    deletions: np.ndarray
    insertions: np.ndarray
    characters: np.ndarray
    character_errors: np.ndarray


def characters(text: str) -> str:
    """What CER counts: a space is a character, except beside a script that is written without spaces."""
    text = " ".join(text.split())
    return text if text.isascii() else re.sub(_SPACE_BESIDE_UNSPACED, "", text)


def is_unspaced(texts: Sequence[str]) -> bool:
    """Whether so much is in a script without spaces that CER says more than WER."""
    unspaced = sum(len(UNSPACED.findall(text)) for text in texts if not text.isascii())
    return 3 * unspaced > sum(map(len, texts))


def count_errors(references: Sequence[str], hypotheses: Sequence[str]) -> Counts:
    rows = []
    for reference, hypothesis in zip(references, hypotheses, strict=True):
        words, letters = reference.split(), characters(reference)
        edits = [edit[0] for edit in Levenshtein.editops(words, hypothesis.split()).as_list()]
        kinds = edits.count("replace"), edits.count("delete"), edits.count("insert")
        distance = Levenshtein.distance(letters, characters(hypothesis)) if edits else 0
        rows.append((len(words), len(edits), *kinds, len(letters), distance))
    return Counts(*np.array(rows, dtype=np.int64).reshape(-1, len(Counts._fields)).T)


def percent(errors: np.ndarray, lengths: np.ndarray) -> float:
    """Total errors over total length, so that a long utterance weighs more than a short one."""
    return 100 * int(errors.sum()) / max(int(lengths.sum()), 1)


def error_rates(references: Sequence[str], hypotheses: Sequence[str]) -> tuple[float, float]:
    """WER and CER in percent.

    >>> error_rates(["turn it on", "stop"], ["turn it in", "stop"])[0]
    25.0
    """
    counts = count_errors(references, hypotheses)
    return percent(counts.errors, counts.words), percent(counts.character_errors, counts.characters)


def align(reference: str, hypothesis: str, by_character: bool = False) -> Iterator[tuple[str, str]]:
    """Pairs of (said, recognised): a stretch without errors, or one error with "" for an absent side."""
    split, space = (characters, "") if by_character else (str.split, " ")
    said, heard = split(reference), split(hypothesis)
    for kind, start, end, heard_start, heard_end in Levenshtein.opcodes(said, heard).as_list():
        if kind == "equal":
            yield (space.join(said[start:end]),) * 2
        else:
            yield from zip_longest(said[start:end], heard[heard_start:heard_end], fillvalue="")
