"""What the readers of all formats share: checked utterances, and faults gathered instead of raised."""

import json
import math
import os.path
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

from asrkit.data.utterance import Utterance
from asrkit.errors import UserError
from asrkit.files import read_lines

Record = TypeVar("Record")
Result = TypeVar("Result")

MAX_TIME = 1e7  # in seconds
MAX_TRANSCRIPT_CHARACTERS = 100_000


def convert_each(
    path: Path, records: Iterable[tuple[int, Record]], convert: Callable[[Record], Result], faults: list[str]
) -> list[Result]:
    """Convert a file's numbered records, and add to `faults` a line for each that cannot be."""
    results = []
    for number, record in records:
        try:
            results.append(convert(record))
        except UserError as error:
            faults.append(f"{path}:{number}: {error}")
    return results


def make_utterance(
    folder: str,
    audio: Any,
    text: Any,
    id: Any = None,
    speaker: Any = None,
    start: Any = None,
    duration: Any = None,
    end: Any = None,
    channel: Any = None,
) -> Utterance:
    """An utterance from fields as a file spells them. An id or speaker that is not given is empty."""
    id, speaker = id or "", speaker or ""
    if not audio or not isinstance(audio, str) or "\0" in audio:
        raise UserError(f"no audio{id and f' for {id}'}; give the path of a file")
    if not isinstance(text, str):
        raise UserError(f"no text for {id or audio}; give its transcript")
    if len(text) > MAX_TRANSCRIPT_CHARACTERS:
        raise UserError(
            f"a transcript of over {MAX_TRANSCRIPT_CHARACTERS:,} characters; cut it into segments"
        )
    try:
        "".join((audio, text, id, speaker)).encode()
    except (TypeError, UnicodeEncodeError):
        raise UserError(f"the id, speaker, path or text of {audio!a} is not valid text; retype it") from None
    start = 0.0 if start in (None, "") else parse_seconds(start)
    duration = None if duration in (None, "") else parse_seconds(duration)
    if end not in (None, ""):
        span = parse_seconds(end) - start
        if duration is not None and abs(duration - span) > 0.1:
            raise UserError(f"the duration of {id or audio} is not its end less its start; keep one of them")
        duration = span
    if duration is not None and duration <= 0:
        raise UserError(f"{id or audio} does not end after it starts; correct its times")
    if channel not in (None, "") and not (str(channel).isdecimal() and len(str(channel)) < 5):
        raise UserError(f"channel {channel!r} of {id or audio}; give a number, counted from 0")
    id, speaker, audio = id.strip(), speaker.strip(), audio.replace("\\", "/")  # as Windows writes paths
    audio = audio if audio[0] == "/" else f"{folder}/{audio}"
    return Utterance(
        id, audio, text, speaker, start, duration, None if channel in (None, "") else int(channel)
    )


def parse_seconds(value: Any) -> float:
    try:
        seconds = float(str(value).replace(",", "."))
    except ValueError:
        seconds = math.nan
    if not 0 <= seconds < MAX_TIME:
        raise UserError(f"{value!r} is not a time; give seconds from 0 up, such as 12.5")
    return seconds


def read_json(path: Path, faults: list[str]) -> Iterator[tuple[int, dict[str, Any]]]:
    """The objects of JSON Lines by line, or of one JSON array by position. Numbers stay as they are spelt."""
    decode = json.JSONDecoder(parse_int=str, parse_float=str).decode
    lines, first = read_lines(path), True
    for number, line in enumerate(lines, 1):
        if line.isspace():
            continue
        array, first = first and re.match(r"\s*\[\s*([]{]|$)", line), False
        try:
            records = decode("".join(chain([line], lines))) if array else [decode(line.rstrip())]
        except (json.JSONDecodeError, RecursionError) as error:
            number += getattr(error, "lineno", 1) - 1
            cause = getattr(error, "msg", "nested too deeply")
            faults.append(f"{path}:{number}: not JSON ({cause}); write one object a line")
            continue
        for position, record in enumerate(records, 1 if array else number):
            if isinstance(record, dict):
                yield position, record
            else:
                faults.append(f'{path}:{position}: not an object; write {{"audio": ..., "text": ...}}')


def recipe_locator(folder: Path) -> Callable[[str], str]:
    """Find files that Kaldi and Lhotse name relative to where a recipe ran: in `folder`, here, or above."""
    bases = list(dict.fromkeys(map(str, [folder, Path.cwd(), *folder.parents])))

    def locate(name: str) -> str:
        if name.startswith("/"):
            return name
        return next(filter(os.path.exists, (f"{base}/{name}" for base in bases)), f"{folder}/{name}")

    return locate
