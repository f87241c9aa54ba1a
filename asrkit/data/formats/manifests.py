"""Manifests with named fields: CSV, TSV, Common Voice, and JSON Lines, ours or NeMo's."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import Any

from asrkit.audio.reading import AUDIO_SUFFIXES
from asrkit.data.formats.records import convert_each, make_utterance
from asrkit.data.utterance import Utterance
from asrkit.errors import UserError
from asrkit.files import read_lines

# In the order of make_utterance's arguments. Of two names for one field, the earlier counts.
FIELDS = {
    "audio": ("audio", "audio_filepath", "path", "file_name", "wav"),
    "text": ("text", "sentence", "transcript", "transcription"),
    "id": ("id",),
    "speaker": ("speaker", "speaker_id", "client_id"),
    "start": ("start", "offset", "start_time"),
    "duration": ("duration",),
    "end": ("end", "end_time"),
    "channel": ("channel",),
}
MAX_TITLE_LINES = 100
MAX_CELL_CHARACTERS = 2000  # of a TSV cell that goes on in the next line
QUOTED = re.compile(r'"(?:[^"]|"")*+"')
AUDIO_NAME = re.compile(rf"(?:{'|'.join(map(re.escape, AUDIO_SUFFIXES))})\b", re.IGNORECASE)


def read_objects(path: Path, records: Iterable[tuple[int, dict]], faults: list[str]) -> list[Utterance]:
    folder = str(path.parent)

    def convert(record: dict[str, Any]) -> Utterance:
        values = [*record.values(), None]
        return make_utterance(folder, *[values[column] for column in _columns(tuple(record))])

    return convert_each(path, records, convert, faults)


def read_table(path: Path, faults: list[str]) -> list[Utterance]:
    lines = read_lines(path)
    number, separator, header = _find_header(path, lines)
    columns = _columns(header)
    needed, width = max(columns) + 1, max(i for i, name in enumerate(header, 1) if name)
    clips = path.parent / "clips"
    folder = str(clips if "client_id" in map(str.lower, header) and clips.is_dir() else path.parent)

    def convert(cells: list[str]) -> Utterance:
        if any(cells[width:]):
            cure = "put quotes around it" if separator in ",;" else "take that out"
            raise UserError(f"more cells than the header; if the text holds {separator!r}, {cure}")
        if len(cells) <= max(columns[:2]):
            raise UserError(f"fewer cells than the header in {cells[0][:80]!r}; complete or delete the row")
        if "\n" in (text := cells[columns[1]]) and AUDIO_NAME.search(text):
            raise UserError("a quote here swallows the next rows; close it, or remove it")
        cells += [""] * (max(needed - len(cells), 0) + 1)
        return make_utterance(folder, *[cells[column] for column in columns])

    rows = _rows(path, lines, separator, number, faults)
    return convert_each(path, (row for row in rows if any(row[1])), convert, faults)


@lru_cache(maxsize=64)
def _columns(names: Sequence[str]) -> list[int]:
    """Where each of FIELDS is among the names, or -1."""
    keys = [re.sub(r"[\s-]+", "_", name.strip().lower()) for name in names]
    return [next((keys.index(name) for name in known if name in keys), -1) for known in FIELDS.values()]


def _find_header(path: Path, lines: Iterator[str]) -> tuple[int, str, tuple[str, ...]]:
    """The line number, separator and cells of the first row that names the audio and the text."""
    for number, line in enumerate(islice(lines, MAX_TITLE_LINES), 1):
        for separator in "\t,;|":
            for _, cells in _rows(path, [line], separator, 0, []):
                if min(_columns(tuple(cells))[:2]) >= 0:
                    return number, separator, tuple(cells)
    raise UserError(
        f"{path}: no header; add a first row that names the audio column ({', '.join(FIELDS['audio'])})"
        f" and the text column ({', '.join(FIELDS['text'])})"
    )


def _rows(
    path: Path, lines: Iterable[str], separator: str, skipped: int, faults: list[str]
) -> Iterator[tuple[int, list[str]]]:
    if separator in "\t|":
        yield from _tabbed_rows(lines, separator, skipped)
        return
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    while True:
        number = skipped + reader.line_num + 1
        try:
            yield number, [cell.strip() for cell in next(reader)]
        except StopIteration:
            return
        except csv.Error as error:
            faults.append(f'{path}:{number}: {error}; quote the whole cell, and write a " inside it as ""')


def _tabbed_rows(lines: Iterable[str], separator: str, skipped: int) -> Iterator[tuple[int, list[str]]]:
    """Spreadsheets quote whole cells, but Common Voice leaves quotes unbalanced, so csv would merge rows."""
    first, row = 0, [""]
    for number, line in enumerate(chain(lines, [separator]), skipped + 1):
        cells = [cell.strip() for cell in line.split(separator)]
        is_open = row[-1][:1] == '"' and row[-1].count('"') % 2 and len(row[-1]) < MAX_CELL_CHARACTERS
        if is_open and (len(cells) == 1 or cells[0].count('"') % 2):  # a cell with a line break in it
            row[-1:] = [f"{row[-1]}\n{cells[0]}", *cells[1:]]
            continue
        yield first, [c[1:-1].replace('""', '"') if c[:1] == '"' and QUOTED.fullmatch(c) else c for c in row]
        first, row = number, cells
