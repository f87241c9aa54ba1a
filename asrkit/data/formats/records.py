"""What the readers of all formats share: checked utterances, and faults gathered instead of raised."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

from asrkit.config import DataConfig
from asrkit.data.utterance import Utterance
from asrkit.errors import UserError
from asrkit.files import read_lines

Record = TypeVar("Record")
Result = TypeVar("Result")

MAX_TIME = 1e7  # in seconds
MAX_TRANSCRIPT_CHARACTERS = 100_000
CLOCK = re.compile(r"(?:(\d{1,4}):)?(\d{1,5}):([0-5]?\d(?:\.\d*)?)")
SIDES = {"a": "0", "b": "1", "left": "0", "right": "1"}


@dataclass
class Reading:
    """How one set is to be read, and what its readers have to tell the user."""

    data: DataConfig = field(default_factory=DataConfig)
    role: str = "train"  # or dev or test: the part that is taken from a corpus with a split of its own
    faults: list[str] = field(default_factory=list)
    notes: dict[str, list[Path]] = field(default_factory=lambda: defaultdict(list))  # with their files
    warnings: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))  # with what they name
    met: set[str] = field(default_factory=set)  # the names in data.columns and data.tiers that a file has
    _remembered: dict[Callable, Any] = field(default_factory=dict)

    def remembering(self, look: Callable[..., Result]) -> Callable[..., Result]:
        """`look` with a memory, so that a folder is not listed again for each of its many files."""
        if look not in self._remembered:
            self._remembered[look] = lru_cache(maxsize=256)(look)
        return self._remembered[look]

    @contextmanager
    def gathering(self, path: Path) -> Iterator[None]:
        """Turn a file's error into a fault, so that the other files are still read."""
        try:
            yield
        except UserError as error:
            self.faults.append(str(error))
        except OSError as error:
            self.faults.append(f"{error.filename or path}: {error.strerror}; correct the path")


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
    audio: Any,
    text: Any,
    id: Any = None,
    speaker: Any = None,
    start: Any = None,
    duration: Any = None,
    end: Any = None,
    channel: Any = None,
) -> Utterance:
    """An utterance from fields as a file spells them. Its audio is a name, and has yet to be found."""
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
        "".join((text, id, speaker)).encode()
        audio.encode(errors="surrogateescape")  # a file's name may hold any bytes
    except (TypeError, UnicodeEncodeError):
        raise UserError(f"the id, speaker, path or text of {audio!a} is not valid text; retype it") from None
    start = 0.0 if start in (None, "") else parse_seconds(start)
    duration = None if duration in (None, "") else parse_seconds(duration)
    if end not in (None, "", "-1", "-1.0"):  # -1 is Kaldi's name for the end of the recording
        span = parse_seconds(end) - start
        if duration is not None and abs(duration - span) > 0.1:
            raise UserError(f"the duration of {id or audio} is not its end less its start; keep one of them")
        duration = span
    if duration is not None and duration <= 0:
        raise UserError(f"{id or audio} does not end after it starts; correct its times")
    if channel not in (None, ""):
        if not re.fullmatch(r"\d{1,4}", number := SIDES.get(str(channel).lower(), str(channel))):
            raise UserError(f"channel {channel!r} of {id or audio}; give a number, counted from 0")
        return Utterance(id.strip(), audio, text, speaker.strip(), start, duration, int(number))
    return Utterance(id.strip(), audio, text, speaker.strip(), start, duration)


def parse_seconds(value: Any) -> float:
    """Seconds, or a time on a clock.

    >>> parse_seconds("12,5"), parse_seconds("1:02.5"), parse_seconds("01:00:02,500")
    (12.5, 62.5, 3602.5)
    """
    written = str(value).replace(",", ".")
    try:
        seconds = float(written.removesuffix("s"))
    except ValueError:
        clock = CLOCK.fullmatch(written.strip())
        seconds = 3600 * int(clock[1] or 0) + 60 * int(clock[2]) + float(clock[3]) if clock else math.nan
    if not 0 <= seconds < MAX_TIME:
        raise UserError(f"{value!r:.80} is not a time; give seconds from 0 up, such as 12.5 or 0:00:12.5")
    return seconds


def read_json(path: Path, faults: list[str]) -> Iterator[tuple[int, dict[str, Any]]]:
    """The objects of JSON Lines by line, or of one JSON document by position. Numbers stay as spelt."""
    decode = json.JSONDecoder(parse_int=str, parse_float=str).decode
    lines, first = read_lines(path), True
    for number, line in enumerate(lines, 1):
        if line.isspace():
            continue
        whole, first = first and re.match(r"\s*\[\s*([]{]|$)|.*[\[{]\s*$", line), False
        try:
            records = _records(decode("".join(chain([line], lines)) if whole else line.rstrip()))
        except (json.JSONDecodeError, RecursionError) as error:
            number += getattr(error, "lineno", 1) - 1
            cause = getattr(error, "msg", "nested too deeply")
            faults.append(f"{path}:{number}: not JSON ({cause}); write one object a line")
            continue
        for position, record in enumerate(records, 1 if whole else number):
            if isinstance(record, dict):
                yield position, record
            else:
                faults.append(f'{path}:{position}: not an object; write {{"audio": ..., "text": ...}}')


def _records(value: Any) -> list:
    """A list's items, also under a lone key; SpeechBrain's objects by id; or else the value itself."""
    if not isinstance(value, dict):
        return value if isinstance(value, list) else [value]
    if len(value) == 1 and isinstance(items := next(iter(value.values())), list):
        return items
    if value and all(isinstance(item, dict) for item in value.values()):
        return [{"id": id} | item for id, item in value.items()]
    return [value]
