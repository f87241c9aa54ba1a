"""One set of hypotheses, scored: the totals, and where the errors lie."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from asrkit.scoring.bootstrap import CONFIDENCE, bootstrap, central_interval
from asrkit.scoring.edits import Counts, align, count_errors, is_unspaced, percent

FORMAT_VERSION = 1


class Group(NamedTuple):
    name: str
    utterances: int
    length: int
    errors: int
    rate: float


@dataclass(frozen=True)
class Scores:
    ids: Sequence[str]
    speakers: Sequence[str]  # "" where unknown
    references: Sequence[str]
    hypotheses: Sequence[str]
    unit: str = "word"  # or phone

    @cached_property
    def counts(self) -> Counts:
        return count_errors(self.references, self.hypotheses)

    @cached_property
    def metric(self) -> str:
        """The rate that leads, and by which errors are broken down: wer or cer."""
        return "cer" if self.unit == "word" and is_unspaced(self.references) else "wer"

    def label(self, metric: str | None = None) -> str:
        name = (metric or self.metric).upper()
        return "PER" if name == "WER" and self.unit == "phone" else name

    def noun(self, metric: str | None = None) -> str:
        return "characters" if (metric or self.metric) == "cer" else f"{self.unit}s"

    def tally(self, metric: str | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Each utterance's errors and length."""
        if (metric or self.metric) == "cer":
            return self.counts.character_errors, self.counts.characters
        return self.counts.errors, self.counts.words

    @cached_property
    def row(self) -> dict[str, Any]:
        """A row of results.json, less the names of the set and the decoder."""
        row: dict[str, Any] = {"unit": self.unit, "utterances": len(self.ids)}
        for metric, key in ("wer", "interval"), ("cer", "cer_interval"):
            row[metric] = percent(*self.tally(metric))
            row[key] = central_interval(bootstrap(*self.tally(metric))) if len(self.ids) > 1 else None
        totals = {name: int(values.sum()) for name, values in self.counts._asdict().items()}
        return row | totals | {"format_version": FORMAT_VERSION}

    def alignment(self, index: int, metric: str | None = None) -> Iterator[tuple[str, str]]:
        return align(self.references[index], self.hypotheses[index], (metric or self.metric) == "cer")

    def worst(self) -> list[int]:
        """Every utterance's index, the most errors first."""
        errors, lengths = self.tally()
        return np.lexsort((lengths, -errors)).tolist()

    def by_speaker(self) -> list[Group]:
        """The highest rate first. Empty if there is one speaker, or one for each utterance."""
        numbers = {name: number for number, name in enumerate(dict.fromkeys(self.speakers))}
        if len(numbers) in (1, len(self.ids)):
            return []
        groups = self._groups([numbers[name] for name in self.speakers], [name or "?" for name in numbers])
        return sorted(groups, key=lambda group: -group.rate)

    def by_length(self) -> list[Group]:
        """By the length of the reference: 0, 1, 2-3, 4-7 and so on."""
        bits = [length.bit_length() for length in self.tally()[1].tolist()]
        names = ["0", "1"] + [f"{2 ** (bit - 1)}–{2**bit - 1}" for bit in range(2, max(bits) + 1)]
        return self._groups(bits, names)

    def _groups(self, membership: list[int], names: list[str]) -> list[Group]:
        errors, lengths = (np.bincount(membership, values) for values in self.tally())
        return [
            Group(name, int(size), int(length), int(wrong), percent(wrong, length))
            for name, size, length, wrong in zip(
                names, np.bincount(membership), lengths, errors, strict=False
            )
            if size
        ]

    def confusions(self, limit: int) -> dict[str, list[tuple[tuple[str, str], int]]]:
        """The commonest errors of each kind, as ((said, recognised), count)."""
        wrong = np.flatnonzero(self.tally()[0]).tolist()
        pairs = Counter(pair for index in wrong for pair in self.alignment(index) if pair[0] != pair[1])
        ranked = pairs.most_common()
        return {
            "Substitutions": [item for item in ranked if all(item[0])][:limit],
            "Deletions": [item for item in ranked if not item[0][1]][:limit],
            "Insertions": [item for item in ranked if not item[0][0]][:limit],
        }


def overlap_remark(row: dict[str, Any]) -> str:
    """What a row's set shares with the training data and the LM's text, which flatters its error rate."""
    overlap, total = row.get("overlap") or {}, row["utterances"]
    remarks = {
        "lm_sentences": f"{{:,}} of {total:,} sentences are in the LM's text",
        "sentences": f"{{:,}} of {total:,} sentences are in training",
        "speakers": "{:,} speaker(s) are in training",
    }
    return ", ".join(text.format(overlap[kind]) for kind, text in remarks.items() if overlap.get(kind))


def headlines(scores: Scores, remark: str = "") -> list[str]:
    """Kaldi's %WER line and its like for characters, the leading one first."""
    row = scores.row
    lines = [
        "%{label} {wer:.2f} [ {errors} / {words}, {insertions} ins, {deletions} del, {substitutions} sub ]",
        "%CER {cer:.2f} [ {character_errors} / {characters} ]",
    ]
    for position, interval in enumerate([row["interval"], row["cer_interval"]]):
        lines[position] = lines[position].format(label=scores.label("wer"), **row)
        if interval:
            lines[position] += f" {CONFIDENCE:.0%} interval {interval[0]:.2f} to {interval[1]:.2f}"
    first, second = lines if scores.metric == "wer" else lines[::-1]
    first += f"; {remark}" if remark else ""
    return [first] if row["unit"] == "phone" else [first, second]  # the letters of phones' names mean nothing


def describe(scores: Scores, limit: int | None = None, remark: str = "") -> str:
    """The text of wer.txt. `limit` cuts each list short."""
    errors, lengths = scores.tally()
    wrong, total = np.count_nonzero(scores.counts.errors), len(errors)
    lines = [*headlines(scores, remark), f"%SER {100 * wrong / total:.2f} [ {wrong} / {total} ]"]
    if speakers := scores.by_speaker()[:limit]:
        lines += ["", f"{scores.label():>7} {'errors':>7} {scores.noun():>10}  speaker, the worst first"]
        lines += [f"{each.rate:7.2f} {each.errors:7} {each.length:10}  {each.name}" for each in speakers]
    for kind, confusions in scores.confusions(limit or 50).items():
        lines += ["", f"{kind}, the commonest first"] if confusions else []
        lines += [f"{count:7}  {' -> '.join(filter(None, pair))}" for pair, count in confusions]
    for index in scores.worst()[: np.count_nonzero(errors)][:limit]:
        columns = [_pad(*pair) if pair[0] != pair[1] else pair for pair in scores.alignment(index)]
        said, heard = (" ".join(side).rstrip() for side in zip(*columns, strict=True))
        lines += ["", f"{scores.ids[index]} [ {errors[index]} / {lengths[index]} ]"]
        lines += [f"REF: {said}", f"HYP: {heard}"]
    # A terminal would obey the control characters in a transcript.
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", "\ufffd", "\n".join(lines) + "\n")


def _pad(said: str, heard: str) -> tuple[str, str]:
    """One error as two cells of equal width on a terminal."""
    said, heard = f"[{said or '*'}]", f"[{heard or '*'}]"
    excess = _width(said) - _width(heard)
    return said + " " * -excess, heard + " " * excess


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in text if unicodedata.category(c) != "Mn")
