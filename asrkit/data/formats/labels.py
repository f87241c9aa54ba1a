"""Timed tables without a header: Audacity's labels, and ELAN's tab-delimited export."""

import re
from itertools import takewhile
from pathlib import Path

from asrkit.data.formats.records import Reading, convert_each, parse_seconds
from asrkit.data.formats.tiers import Segment, Tier
from asrkit.errors import UserError
from asrkit.text.tables import Row

TIME = re.compile(r"\d+(:\d\d?){0,2}([.,]\d+)?")
MAX_LEADING_CELLS = 2  # ELAN's tier and participant


def holds_labels(rows: list[Row]) -> bool:
    rows = _labels(rows)
    if not rows or (first := _first_time(rows[0].cells)) is None:
        return False
    return first > 0 or any(
        not "".join(row.cells[:2]).isdecimal() for row in rows
    )  # whole numbers may be ids


def read_labels(path: Path, rows: list[Row], reading: Reading) -> list[Tier]:
    rows = _labels(rows)
    first = _first_time(rows[0].cells) or 0
    # ELAN can write the start, end and duration in up to three forms each. A label may be a number too.
    counts = [len([*takewhile(TIME.fullmatch, row.cells[first:-1])]) for row in rows]
    count = min((count for count in counts if count > 1), default=2) if first else 2
    forms = [re.sub(r"\d", "", cell) for cell in rows[0].cells[first : first + count]]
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

    convert_each(path, rows, convert, reading.faults)
    return list(tiers.values())


def _labels(rows: list[Row]) -> list[Row]:
    """Without Audacity's lines of frequencies and ELAN's lines about the media."""
    return [row for row in rows if row.cells[0] != "\\" and not row.cells[0].startswith("#file:")]


def _first_time(cells: list[str]) -> int | None:
    timed = [bool(TIME.fullmatch(cell)) for cell in cells[: MAX_LEADING_CELLS + 2]]
    return next((place for place in range(len(timed) - 1) if timed[place] and timed[place + 1]), None)
