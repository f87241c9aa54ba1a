"""Transcripts as text, JSON, CTM and subtitles."""

import html
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

from asrkit.inference.transcript import TimedWord, Transcript


class Format(NamedTuple):
    suffix: str
    holds_many: bool = False  # recordings in one file


FORMATS = {
    "text": Format(".txt", holds_many=True),
    "json": Format(".json", holds_many=True),
    "ctm": Format(".ctm", holds_many=True),
    "srt": Format(".srt"),
    "vtt": Format(".vtt"),
}
ANNOTATIONS = {  # of utterances with times, which annotations.py writes
    "manifest": Format(".jsonl", holds_many=True),
    "eaf": Format(".eaf"),
    "textgrid": Format(".TextGrid"),
}
FORMATS |= ANNOTATIONS
FORMAT_VERSION = 1
CUE_CHARACTERS, CUE_SECONDS, CUE_PAUSE = 42, 6.0, 0.8  # a cue is one line, and ends at a pause
CUE_HOLD = 0.5  # seconds for which a cue stays after its last word, if the next one leaves room


def render(
    kind: str,
    audio: str,
    parts: Iterable[Transcript],
    channel: int | None = None,
    tagged: bool = False,
    **extra: Any,
) -> Iterator[str]:
    """The output for one recording, a piece for each of its parts as soon as that part comes.

    JSON also gets a grammar's tags and verdict if `tagged`, and the fields in `extra`.
    """
    cues = 0
    if kind == "vtt":
        yield "WEBVTT\n\n"
    for part in parts:
        if kind == "text":
            yield f"{part}\n"
        elif kind == "json":
            yield json_line({"audio": audio, "channel": channel, **_record(part, tagged), **extra})
        elif kind == "ctm":
            name = escape_bytes("_".join(Path(audio).stem.split()))  # spaces separate the columns
            for word in part.words:
                span = f"{word.start:.3f} {word.end - word.start:.3f}"
                yield f"{name} {(channel or 0) + 1} {span} {word.text} {word.confidence:.3f}\n"
        else:
            for start, end, text in _cues(part.words):
                cues += 1
                times = f"{clock(start)} --> {clock(end)}"
                if kind == "srt":  # it has no escapes, and players take what lies in <> or {} for markup
                    times, text = times.replace(".", ","), text.translate(str.maketrans("<>{}", "‹›()"))
                yield f"{cues}\n{times}\n{text if kind == 'srt' else html.escape(text, quote=False)}\n\n"


def json_line(fields: dict[str, Any]) -> str:
    """A line of JSON with the format's version, and without the fields that are None."""
    record = {"format_version": FORMAT_VERSION} | {k: v for k, v in fields.items() if v is not None}
    return escape_bytes(json.dumps(record, ensure_ascii=False)) + "\n"


def escape_bytes(text: str) -> str:
    """Spell the bytes of a file name that is not UTF-8 as escapes, which JSON reads back as that name."""
    return text.encode(errors="backslashreplace").decode()


def _record(transcript: Transcript, tagged: bool) -> dict[str, Any]:
    words = [asdict(word) | {"confidence": round(word.confidence, 3)} for word in transcript.words]
    record = {"text": transcript.text, "score": round(transcript.score, 3), "words": words}
    if tagged:
        record |= {"tags": transcript.tags, "rejected": transcript.rejected}
    others = [_record(other, tagged) for other in transcript.alternatives]
    return record | {"alternatives": others} if others else record


def _cues(words: Sequence[TimedWord]) -> Iterator[tuple[float, float, str]]:
    cue: list[TimedWord] = []
    for word, following in zip(words, [*words[1:], None], strict=False):
        cue.append(word)
        text = " ".join(each.text for each in cue)
        if following is None:
            yield cue[0].start, word.end, text
        elif (
            len(text) + 1 + len(following.text) > CUE_CHARACTERS
            or following.end - cue[0].start > CUE_SECONDS
            or following.start - word.end > CUE_PAUSE
        ):
            yield cue[0].start, min(word.end + CUE_HOLD, following.start), text
            cue = []


def clock(seconds: float) -> str:
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"
