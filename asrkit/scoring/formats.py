"""The files that `asrkit score` reads. docs/scoring.md lists them."""

import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from asrkit.errors import UserError
from asrkit.files import plain_suffix, read_lines
from asrkit.scoring import alternatives
from asrkit.scoring.alternatives import Slots
from asrkit.scoring.transcripts import TRN_ID, trn_lines, unescape
from asrkit.text.tables import Row, column_key, find_columns, read_table
from asrkit.text.tags import find_tags

Columns = Mapping[str, Sequence[str]]

_TEXT = ("text", "sentence", "transcript", "transcription", "normalized_text", "raw_text", "words", "wrd")
_KEYS = {
    "id": (
        "id",
        "utt_id",
        "utterance_id",
        "uttid",
        "utt",
        "segment_id",
        "audio_id",
        "file_id",
        "key",
        "name",
    ),
    "audio": (
        "audio",
        "audio_filepath",
        "audio_path",
        "path",
        "file_name",
        "filename",
        "file",
        "wav_filename",
        "wav",
    ),
    "speaker": ("speaker", "speaker_id", "client_id", "spk_id", "spk"),
    "start": ("start", "offset", "start_time"),
}
# One file can hold both sides, as NeMo's output does.
REFERENCE = _KEYS | {"text": ("reference", "ref", "ground_truth", "truth", "target", *_TEXT)}
HYPOTHESIS = _KEYS | {"text": ("hypothesis", "hyp", "pred_text", "prediction", "predicted", "pred", *_TEXT)}
SPEAKERS = _KEYS | {"text": _KEYS["speaker"]}
FILE_SUFFIX = re.compile(r"\.[A-Za-z][A-Za-z0-9]{1,3}$")

_TIME = r"\d+\.\d+"
_CTM = re.compile(rf"\S+\s+\w\s+{_TIME}\s+{_TIME}\s+\S+(\s+[-\d.]+)?")
_STM = re.compile(rf"\S+\s+\w\s+\S+\s+{_TIME}\s+{_TIME}(\s.*)?")
_LIKE_AN_ID = re.compile(r"[\d_/\\]|[A-Za-z][-.][A-Za-z]")
_SPHINX_MARKS = re.compile(r"</?s>|(?<=\w)\(\d+\)(?!\S)")  # sentence ends; which pronunciation was heard


class Line(NamedTuple):
    """An utterance, or one word of a CTM file."""

    where: str  # the file and the line
    id: str
    slots: Slots
    audio: str = ""
    speaker: str = ""
    channel: str = ""
    start: float = 0.0
    end: float | None = None  # known only where words are to be matched by time
    words: Sequence["Line"] = ()  # with times of their own


class Transcripts(NamedTuple):
    path: Path
    lines: list[Line]
    doubtful: bool = False  # the ids may be the first words of sentences


def read_file(path: Path, columns: Columns, by_position: bool = False) -> Transcripts:
    """A file's kind follows from its suffix, or else from its first lines."""
    if path.is_dir():
        return Transcripts(path, list(_read_folder(path, columns)))
    suffix = plain_suffix(path)
    if suffix in (".eaf", ".textgrid"):
        raise UserError(
            f"{path}: annotation files are not scored; export a table with ids, or use STM or CTM"
        )
    if suffix in (".srt", ".vtt"):
        return Transcripts(path, [_read_subtitles(path)])
    head = [line for _, line in islice(_content(path), 100)]
    if head and re.match(r'\[?\s*\{\s*("|$)|\[$', head[0]):
        return Transcripts(path, list(_read_json(path, columns)))
    for name, pattern, read in (".ctm", _CTM, _ctm_line), (".stm", _STM, _stm_line):
        if suffix == name or (head and all(map(pattern.fullmatch, head))):
            return Transcripts(path, [read(f"{path}:{n}", line.split()) for n, line in _content(path)])
    ends = [match[0] for match in map(TRN_ID.search, head) if match and not find_tags(match[0])[0]]
    is_table = suffix in (".csv", ".tsv", ".psv")
    if suffix == ".trn" or (2 * len(ends) > len(head) and not is_table):
        return Transcripts(path, list(_read_trn(path)))
    return _read_table(path, columns, is_table, by_position)


def _content(path: Path) -> Iterator[tuple[int, str]]:
    lines = enumerate(map(str.strip, read_lines(path)), 1)
    return ((number, line) for number, line in lines if line and not line.startswith(";;"))


def _slots(where: str, text: str, nist: bool = False) -> Slots:
    """Outside NIST's formats, braces and slashes can be letters, so alternatives need spaces."""
    try:
        return alternatives.parse(text) if nist or " / " in text else [[text]]
    except ValueError as error:
        raise UserError(f"{where}: {error}") from None


def _read_trn(path: Path) -> Iterator[Line]:
    lines = trn_lines(path)
    # Sphinx writes each utterance's score after its id.
    bare = [re.sub(r" +-?\d+$", "", name) for _, name, _ in lines]
    scored = len(set(bare)) == len(lines)
    for (number, name, text), without_score in zip(lines, bare, strict=True):
        slots = _slots(f"{path}:{number}", _SPHINX_MARKS.sub(" ", text), nist=True)
        slots = [list(map(unescape, slot)) for slot in slots]
        yield Line(f"{path}:{number}", unescape(without_score if scored else name), slots)


def _times(where: str, fields: list[str], layout: str) -> list[float]:
    try:
        first, second = times = [float(field.replace(",", ".")) for field in fields]
        if math.isfinite(first + second):
            return times
    except ValueError:
        pass
    raise UserError(f"{where}: expected `{layout}`, with times in seconds and no spaces in the names")


def _channel(name: object) -> str:
    return {"a": "1", "b": "2"}.get(str(name).lower(), str(name))


def _stm_line(where: str, fields: list[str]) -> Line:
    start, end = _times(where, fields[3:5], "file channel speaker start end words")
    if end < start:
        raise UserError(f"{where}: the segment ends before it starts; correct its times")
    audio, channel, speaker, _, _, *words = fields
    labelled = bool(words) and words[0].startswith("<") and words[0].endswith(">")
    slots = _slots(where, " ".join(words[labelled:]), nist=True)
    return Line(where, f"{audio}-{channel}-{fields[3]}", slots, audio, speaker, _channel(channel), start, end)


def _ctm_line(where: str, fields: list[str]) -> Line:
    if len(fields) > 4 and fields[4].upper().startswith("<ALT"):
        raise UserError(f"{where}: alternatives are read in STM and trn references only; keep one")
    start, duration = _times(where, fields[2:4] if fields[4:] else [], "file channel start duration word")
    word = Line(where, "", [[fields[4]]], fields[0], "", _channel(fields[1]), start, start + duration)
    return word._replace(end=None, words=[word])


def _read_subtitles(path: Path) -> Line:
    import html

    import pysubs2

    cues = pysubs2.SSAFile.from_string("".join(read_lines(path)), format_=plain_suffix(path)[1:])
    return Line(str(path), "", [[html.unescape(" ".join(cue.plaintext for cue in cues))]], path.name)


def _read_json(path: Path, columns: Columns) -> Iterator[Line]:
    """Objects one after another, as in JSON Lines, or in a list."""
    text, decoder, between = "".join(read_lines(path)), json.JSONDecoder(), re.compile(r"[\s,\[\]]*")
    number, position, end = 1, 0, 0
    while (start := between.match(text, end).end()) < len(text):  # type: ignore[union-attr]
        number, position = number + text.count("\n", position, start), start
        where = f"{path}:{number}"
        try:
            record, end = decoder.raw_decode(text, start)
            yield _json_line(where, record, columns)
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
            raise UserError(f'{where}: expected an object such as {{"id": "u1", "text": "..."}}') from None


def _json_line(where: str, record: dict[str, Any], columns: Columns) -> Line:
    names = [name for name, value in record.items() if isinstance(value, str | int | float)]
    fields = {field: str(record[names[index]]) for field, index in find_columns(names, columns).items()}
    line = _named_line(where, fields)._replace(channel=str(int(record.get("channel") or 0) + 1))
    if "format_version" not in record or "words" not in record:
        return line
    words = [  # from `asrkit transcribe`
        line._replace(slots=[[str(word["text"])]], start=float(word["start"]), end=float(word["end"]))
        for word in record["words"]
    ]
    return line._replace(words=words)


def _named_line(where: str, fields: dict[str, str]) -> Line:
    name, audio, speaker, start = (fields.get(key, "") for key in ("id", "audio", "speaker", "start"))
    seconds = float(start.replace(",", ".")) if re.fullmatch(r"\d+([.,]\d+)?", start) else 0.0
    return Line(where, name, _slots(where, fields["text"]), audio, speaker, start=seconds)


def _read_folder(folder: Path, columns: Columns) -> Iterator[Line]:
    """A file for each recording, as `asrkit transcribe --output-dir` writes them."""
    for path in sorted(folder.rglob("*")):
        name = path.relative_to(folder)
        if any(part.startswith(".") for part in name.parts) or not path.is_file():
            continue
        if path.suffix.lower() in (".txt", ".lab"):
            text = " ".join("".join(read_lines(path)).split())
            yield Line(str(path), name.with_suffix("").as_posix(), _slots(str(path), text), name.as_posix())
        elif path.suffix.lower() in (".json", ".jsonl", ".ctm", ".stm", ".srt", ".vtt"):
            lines = read_file(path, columns).lines
            one = len({line.audio for line in lines}) == 1  # a CTM file's own name for it lacks the folders
            yield from (line._replace(audio=name.as_posix()) if one else line for line in lines)


def _read_table(path: Path, columns: Columns, is_table: bool, by_position: bool) -> Transcripts:
    def is_header(cells: list[str]) -> bool:
        found = find_columns(cells, columns).keys()
        if found & {"id", "audio"}:
            return "text" in found
        return is_table and "text" in found and not re.search(r"[\d,;|]", "".join(cells))

    separator, header, _, rows = read_table(path, is_header)
    if header:
        return Transcripts(path, list(_named_rows(path, header, rows, columns)))
    explicit = bool(separator) and (is_table or separator == "\t")
    if by_position and not explicit:
        lines = [(f"{path}:{number}", line.strip()) for number, line in enumerate(read_lines(path), 1)]
        return Transcripts(path, [Line(where, "", _slots(where, text)) for where, text in lines])
    found = [_unnamed_row(path, row, separator) for row in rows if not row.cells[0].startswith(";;")]
    if found and is_header([found[0].id, found[0].slots[0][0]]):
        del found[0]
    like_ids = [bool(_LIKE_AN_ID.search(line.id)) for line in found]
    if explicit and like_ids[1:] and not like_ids[0] and all(like_ids[1:]):
        raise UserError(f"{found[0].where}: this seems to be a header or title; name the columns id and text")
    return Transcripts(path, found, doubtful=not explicit and 2 * sum(like_ids) <= len(found))


def _named_rows(path: Path, header: Row, rows: Iterator[Row], columns: Columns) -> Iterator[Line]:
    places, width = find_columns(header.cells, columns), len(header.cells)
    first = column_key(header.cells[0])
    if not places.keys() & {"id", "audio"} and first not in (*REFERENCE["text"], *HYPOTHESIS["text"]):
        places["id"] = 0  # under another name, or none, as pandas leaves its index
    for number, cells in rows:
        if any(cells[width:]):
            raise UserError(f"{path}:{number}: more cells than the header has; put the text in quotes")
        if cells != header.cells:  # files that were joined repeat it
            cells += [""] * width
            yield _named_line(f"{path}:{number}", {field: cells[index] for field, index in places.items()})


def _unnamed_row(path: Path, row: Row, separator: str) -> Line:
    where, (name, *rest) = f"{path}:{row.number}", row.cells
    if not rest and not (separator and FILE_SUFFIX.search(name)):  # a path may hold spaces
        name, *rest = name.split(maxsplit=1)
    if any(rest[1:]):
        raise UserError(
            f"{where}: more than an id and a text; put the text in quotes, or name the columns id and text "
            "in a header. For sentences without ids, add --by-position"
        )
    return Line(where, name, _slots(where, "".join(rest)))
