"""Timed tables without a header: Audacity's labels, and ELAN's tab-delimited export."""

import re
from collections import Counter
from itertools import dropwhile, takewhile
from pathlib import Path

from asrkit.data.formats.records import Reading, convert_each, parse_seconds
from asrkit.data.formats.tiers import Segment, Tier
from asrkit.errors import UserError
from asrkit.text.tables import Row

TIME = re.compile(r"\d+(:\d\d?){0,2}([.,]\d+)?([eE][-+]\d\d?)?")
MAX_LEADING_CELLS = 2  # ELAN's tier and participant
SAMPLED_ROWS = 100


def holds_labels(rows: list[Row]) -> bool:
    rows = _labels(rows)
    if (first := _first_time(rows)) is None:
        return False
    return first > 0 or any(
        not "".join(row.cells[:2]).isdecimal() for row in rows
    )  # whole numbers may be ids


def read_labels(path: Path, rows: list[Row], reading: Reading) -> list[Tier]:
    rows = _labels(rows)
    first = _first_time(rows) or 0
    # ELAN can write the start, end and duration in up to three forms each. A label may be a number too.
    counts = [len([*takewhile(TIME.fullmatch, row.cells[first:-1])]) for row in rows]
    count = min((count for count in counts if count > 1), default=2) if first else 2
    model = rows[counts.index(max(counts))].cells
    forms = [re.sub(r"\d", "", cell) for cell in model[first : first + count]]
    start, end = first, first + (forms.index(forms[0], 1) if count > 2 and forms[0] in forms[1:] else 1)
    in_milliseconds = first and all("".join(row.cells[start : end + 1]).isdecimal() for row in rows)
    tiers: dict[str, Tier] = {}

    def convert(cells: list[str]) -> None:
        if len(cells) <= end:
            raise UserError("no start and end; write them before the text, with tabs between")
        times = [parse_seconds(cells[place]) / (1000 if in_milliseconds else 1) for place in (start, end)]
        name, speaker, *_ = [*cells[:first], "", ""]
        text = " ".join(cells[first + count :][: 1 if first else None])
        tiers.setdefault(name, Tier(name, [], speaker)).segments.append(Segment(times[0], times[1], text))

    convert_each(path, dropwhile(lambda row: not any(row[1][1:]), rows), convert, reading.faults)
    return list(tiers.values())


def _labels(rows: list[Row]) -> list[Row]:
    """Without Audacity's lines of frequencies and ELAN's lines about the media."""
    return [row for row in rows if row.cells[0] != "\\" and not row.cells[0].startswith("#file:")]


def _first_time(rows: list[Row]) -> int | None:
    """The column in which most rows have the first of two times."""
    places: Counter[int | None] = Counter()
    for _, cells in rows[:SAMPLED_ROWS]:
        timed = [bool(TIME.fullmatch(cell)) for cell in cells[: MAX_LEADING_CELLS + 2]]
        if any(cells[1:]):
            places[next((i for i in range(len(timed) - 1) if timed[i] and timed[i + 1]), None)] += 1
    return max(places, key=places.__getitem__, default=None)
