"""Manifests with named fields: CSV, TSV, Common Voice, and JSON Lines, ours or NeMo's."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from asrkit.audio.reading import AUDIO_SUFFIXES
from asrkit.data.formats.records import convert_each, make_utterance
from asrkit.data.utterance import Utterance
from asrkit.errors import UserError
from asrkit.text import tables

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
AUDIO_NAME = re.compile(rf"(?:{'|'.join(map(re.escape, AUDIO_SUFFIXES))})\b", re.IGNORECASE)


def read_objects(path: Path, records: Iterable[tuple[int, dict]], faults: list[str]) -> list[Utterance]:
    folder = str(path.parent)

    def convert(record: dict[str, Any]) -> Utterance:
        values = [*record.values(), None]
        return make_utterance(folder, *[values[column] for column in _columns(tuple(record))])

    return convert_each(path, records, convert, faults)


def read_table(path: Path, faults: list[str]) -> list[Utterance]:
    separator, first, _, rows = tables.read_table(
        path, lambda row: min(_columns(tuple(row))[:2]) >= 0, faults
    )
    if not first:
        raise UserError(
            f"{path}: no header; add a first row that names the audio column ({', '.join(FIELDS['audio'])})"
            f" and the text column ({', '.join(FIELDS['text'])})"
        )
    header = tuple(first.cells)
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

    return convert_each(path, rows, convert, faults)


@lru_cache(maxsize=64)
def _columns(names: Sequence[str]) -> list[int]:
    """Where each of FIELDS is among the names, or -1."""
    keys = [re.sub(r"[\s-]+", "_", name.strip().lower()) for name in names]
    return [next((keys.index(name) for name in known if name in keys), -1) for known in FIELDS.values()]
