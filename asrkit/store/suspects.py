"""A run's suspects.csv, which users open in a spreadsheet and may save again."""

import csv
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from asrkit.errors import UserError
from asrkit.files import atomic, read_lines
from asrkit.store.records import VERSION_KEY
from asrkit.text.spreadsheet import as_text, from_text

VERSION = 1


def write_suspects(path: Path, rows: list[dict[str, Any]]) -> None:
    with atomic(path) as partial, partial.open("w", encoding="utf-8", errors="replace", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow([*rows[0], VERSION_KEY])
        writer.writerows([*map(as_text, row.values()), VERSION] for row in rows)


def read_suspects(path: Path, count: int) -> list[dict[str, Any]]:
    """The first rows, for the report; none if the file is missing or is no longer as we wrote it."""
    with suppress(OSError, UserError, csv.Error, KeyError, TypeError, ValueError):
        return [
            {name: from_text(row[name]) for name in ("id", "text", "heard", "audio")}
            | {name: float(row[name]) for name in ("misfit", "start", "duration")}
            for row in islice(csv.DictReader(read_lines(path)), count)
        ]
    return []
