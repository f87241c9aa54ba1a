"""Tables and JSON with named fields, as spreadsheets, toolkits and annotation programs write them."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache, lru_cache
from itertools import chain
from pathlib import Path
from typing import Any

from asrkit.audio.reading import AUDIO_SUFFIXES, read_header
from asrkit.data.formats.annotations import find_recording
from asrkit.data.formats.columns import Columns, is_speechbrain, match_columns, number_columns
from asrkit.data.formats.labels import holds_labels, read_labels
from asrkit.data.formats.lhotse import is_lhotse, read_lhotse
from asrkit.data.formats.lists import read_list, usual_width
from asrkit.data.formats.paths import Finder
from asrkit.data.formats.records import Reading, convert_each, make_utterance, read_json
from asrkit.data.formats.splits import split_of, take_split
from asrkit.data.formats.tiers import Segment, Tier, speech_in
from asrkit.data.utterance import Utterance
from asrkit.errors import UserError
from asrkit.files import plain_suffix
from asrkit.text.tables import Table, read_table

JSON_SUFFIXES = {".json", ".jsonl", ".ndjson"}
AUDIO_NAME = re.compile(rf"(?:{'|'.join(map(re.escape, AUDIO_SUFFIXES))})\b", re.IGNORECASE)
ANNOTATION_NAME = re.compile(r"(?:.*[/\\])?(.*)\.(?:eaf|textgrid)", re.IGNORECASE)
GROUPED_DIGITS = re.compile(r"[1-9]\d{0,2}([.,]\d{3})+")  # 1.780 may be under two, or nearly two thousand
COUNT = re.compile(r"\d+([.,]\d*)?([eE][-+]?\d\d?)?")
MIN_SAMPLES = 1000  # a span that is longer than this cannot be in seconds

Record = tuple[Columns, list[Any]]


def read_manifest(path: Path, reading: Reading, recording: Path | None = None) -> list[Utterance]:
    """Any table, list or JSON file. `recording` is the one that it lies beside."""
    finder, setting = Finder(path, reading), reading.data.columns
    if plain_suffix(path) in JSON_SUFFIXES:
        objects = read_json(path, reading.faults)
        if (first := next(objects, None)) is None:
            return []
        if is_lhotse(first[1]):
            return finder.place(read_lhotse(path, chain([first], objects), reading.faults))
        return _read_records(_objects(chain([first], objects), setting), finder, recording)

    table = read_table(
        path, lambda row: len(row) > 1 and _is_header(match_columns(row, setting)), reading.faults
    )
    if table.header:
        columns, rows = match_columns(table.header.cells, setting), table.rows
    else:
        cells = list(table.rows)
        columns, rows = number_columns(usual_width(cells), setting), iter(cells)
        if not _is_header(columns):
            if holds_labels(cells):
                tiers = read_labels(path, cells, reading)
                return speech_in(path, tiers, find_recording(finder, recording), reading)
            return read_list(table.separator, cells, finder)
    return _read_records(_rows(path, table._replace(rows=rows), columns, reading.faults), finder, recording)


def _is_header(columns: Columns) -> bool:
    fields = columns.places.keys()
    return ("text" in fields and bool(fields & {"audio", "start"})) or bool(columns.tiers)


def _objects(objects: Iterable[tuple[int, dict]], setting: Any) -> Iterator[tuple[int, Record]]:
    columns_of = lru_cache(maxsize=64)(lambda names: match_columns(names, setting))
    for number, record in objects:
        for key in ("audio", "wav"):  # Hugging Face and SpeechBrain nest the path
            if isinstance(inner := record.get(key), dict):
                record[key] = inner.get("path") or inner.get("file")
                record |= {f"{name}_sample": inner[name] for name in ("start", "stop") if name in inner}
        yield number, (columns_of(tuple(record)), list(record.values()))


def _rows(path: Path, table: Table, columns: Columns, faults: list[str]) -> Iterator[tuple[int, Record]]:
    width = max(count for count, name in enumerate(columns.names, 1) if name)
    needed = max(columns.places.get(field, 0) for field in ("audio", "text"))
    text = columns.places.get("text", 0)
    for number, cells in table.rows:
        if any(cells[width:]):
            cure = "put quotes around it" if table.separator in ",;" else "take that out"
            faults.append(
                f"{path}:{number}: more cells than the header; if the text holds {table.separator!r}, {cure}"
            )
        elif len(cells) <= needed:
            fault = f"fewer cells than the header in {cells[0][:80]!r}; complete or delete the row"
            faults.append(f"{path}:{number}: {fault}")
        elif "\n" in cells[text] and AUDIO_NAME.search(cells[text]):
            faults.append(f"{path}:{number}: a quote here swallows the next rows; close it, or remove it")
        elif cells != columns.names:  # joined tables repeat their header
            yield number, (columns, cells + [""] * (width - len(cells)))


def _read_records(
    records: Iterable[tuple[int, Record]], finder: Finder, recording: Path | None
) -> list[Utterance]:
    path, reading = finder.manifest, finder.reading
    rate_of = cache(lambda name: read_header(finder.locate([name])[name])[0])
    own_recording = cache(lambda: find_recording(finder, recording))
    utterances: list[Utterance] = []
    splits: list[str | None] = []
    tiers: dict[str, dict[str, Tier]] = {}  # by recording and name

    def checked() -> Iterator[tuple[int, Record]]:
        """Faults of the whole file are raised once, and not for each row."""
        latest = None
        for number, (columns, cells) in records:
            if columns is not latest:
                _check_columns(path, number, latest := columns, cells, reading)
                if "audio" not in columns.places and "start" in columns.places:
                    own_recording()
            yield number, (columns, cells)

    def convert(record: Record) -> None:
        columns, cells = record
        fields = {field: cells[place] for field, place in columns.places.items()}
        split, tier = fields.pop("split", None), fields.pop("tier", None)
        if "audio" not in fields:
            fields["audio"] = own_recording() if "start" in fields else None
        elif "start" in fields and (annotation := ANNOTATION_NAME.fullmatch(str(fields["audio"]))):
            fields["audio"] = annotation[1]
        if "start" in fields or "end" in fields or columns.units:
            _to_seconds(fields, columns, rate_of)
        if "start" in fields and tier:
            labels = {str(tier): fields.get("text")}
        elif columns.tiers:
            labels = {columns.names[place]: cells[place] for place in columns.tiers}
        else:
            if split != "" or fields.get("text"):  # Common Voice lists what is yet to be transcribed
                fields.setdefault("text", None)
                utterances.append(make_utterance(**fields))
                splits.append(split_of(split) if split else None)
            return
        for name, text in filter(lambda label: label[1], labels.items()):
            u = make_utterance(**fields | {"text": text})
            segment = Segment(u.start, u.start + (u.duration or 0), u.text, u.speaker, u.channel)
            tiers.setdefault(u.audio, {}).setdefault(name, Tier(name, [])).segments.append(segment)

    convert_each(path, checked(), convert, reading.faults)
    chosen = take_split(path, utterances, splits, reading)
    for audio, found in tiers.items():
        chosen += speech_in(path, list(found.values()), audio, reading)
    return finder.place(chosen)


def _check_columns(path: Path, number: int, columns: Columns, cells: list[Any], reading: Reading) -> None:
    """Say which columns are used, and refuse half of a pair of times if another column may be the rest."""
    fields = columns.places.keys() | columns.named
    reading.met |= {f"data.columns.{field}" for field in columns.named}
    files = reading.notes[str(columns)]
    if path not in files[-1:]:
        files.append(path)
    if ("start" in fields) == bool(fields & {"end", "duration"}) or not fields & {"start", "end"}:
        return
    if numeric := [columns.names[i] for i in columns.ignored if re.fullmatch(r"[\d:.,]+", str(cells[i]))]:
        have, lack = ("start", "end") if "start" in fields else ("end", "start")
        raise UserError(
            f"{path}:{number}: a column for the {have} but none for the {lack}; name it, as in"
            f" data.columns='{{{lack}: {numeric[0]}}}', or give null for it if there is none"
        )


def _to_seconds(fields: dict[str, Any], columns: Columns, rate_of: Callable[[str], int]) -> None:
    start, end, units = fields.get("start"), fields.get("end"), columns.units
    if "start" in fields and "end" in fields and not fields.get("duration") and bool(start) != bool(end):
        raise UserError("a start or an end without the other; give both, or -1 for the end of the recording")
    # SpeechBrain's start and stop count samples.
    may_count = "stop" in columns.names and ("duration" in fields or is_speechbrain(columns.names))
    if may_count and not units and str(start).isdecimal() and str(end).isdecimal():
        units = (
            dict.fromkeys(("start", "end"), "samples")
            if float(str(end)) - float(str(start)) > MIN_SAMPLES
            else {}
        )
    for field, unit in units.items():
        if not (value := fields[field]) or value == "-1":
            continue
        if not COUNT.fullmatch(value := str(value)) or GROUPED_DIGITS.fullmatch(value):
            raise UserError(
                f"{value!r:.80} is not a plain count of {unit}; write it without separators, such as 1780"
            )
        in_a_second = 1000 if unit == "ms" else rate_of(str(fields["audio"]))
        fields[field] = float(value.replace(",", ".")) / in_a_second
