"""Corpora that mark their own training, dev and test parts, in a column or by folders."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from asrkit.data.formats.records import Reading
from asrkit.data.utterance import Utterance

SPLIT = re.compile(
    r"(?:(?P<train>train(?:ing)?)|(?P<dev>dev(?:el|elopment)?|val(?:id|idation)?)"
    r"|(?P<test>test(?:ing)?|eval(?:uation)?|held[-_ ]?out))(?:[-_. \d].*|set)?",
    re.IGNORECASE,
)


def split_of(label: object) -> str | None:
    """
    >>> split_of("train-clean-5"), split_of("Validation"), split_of("testimony")
    ('train', 'dev', None)
    """
    return match.lastgroup if (match := SPLIT.fullmatch(str(label))) else None


def take_split(
    path: Path, utterances: list[Utterance], splits: Sequence[str | None], reading: Reading
) -> list[Utterance]:
    """Training never gets dev or test utterances. Dev and test get their own, or else each other's."""
    if not any(counts := Counter(splits)):
        return utterances
    if reading.role == "train":
        wanted = {"train", None}
    else:
        wanted = next(({split} for split in (reading.role, "test", "dev") if counts[split]), {*counts})
    if others := ", ".join(
        f"{n:,} {split or 'unmarked'}" for split, n in counts.items() if split not in wanted
    ):
        if wanted.isdisjoint(counts):
            cure = "give the training data, or set data.columns='{split: null}'"
            reading.faults.append(f"{path}: every utterance is marked as dev or test; {cure}")
        reading.notes[f"by its own split, these utterances are left to other sets: {others}"].append(path)
    return [utterance for utterance, split in zip(utterances, splits, strict=True) if split in wanted]
