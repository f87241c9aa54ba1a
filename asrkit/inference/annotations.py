"""Utterances with times as a manifest to train on, or as an ELAN or Praat file to correct."""

import mimetypes
import os.path
import re
import tempfile
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path

from asrkit.errors import UserError
from asrkit.inference.jobs import Job
from asrkit.inference.rendering import escape_bytes, json_line
from asrkit.inference.transcript import TimedWord, Transcript
from asrkit.inference.utterances import TimedUtterance, utterances_of

Tiers = Mapping[str, Sequence[TimedUtterance | TimedWord]]

NOT_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def annotate(kind: str, job: Job, transcript: Transcript, seconds: float, min_score: float = 0.0) -> str:
    """The file for a recording that is `seconds` long, without the utterances that score too low."""
    seconds = round(seconds, 3)
    utterances = [each for each in utterances_of(transcript, seconds) if each.score >= min_score]
    if kind == "manifest":
        return "".join(_manifest_line(job, each) for each in utterances)
    if not seconds:
        raise UserError(f"{job.audio}: holds no audio to annotate; leave it out")
    side = "" if job.channel is None else f"@channel {job.channel}"  # neither format has a field for it
    words = [word for each in utterances for word in each.words]
    tiers: Tiers = {f"utterances{side}": utterances, f"words{side}": words}
    return NOT_XML.sub("\ufffd", _eaf(job, tiers) if kind == "eaf" else _textgrid(tiers, seconds))


def _manifest_line(job: Job, utterance: TimedUtterance) -> str:
    channel = "" if job.channel is None else f"-c{job.channel}"
    return json_line(
        {
            "id": f"{escape_bytes(job.name)}{channel}-{round(utterance.start * 1000):08}",
            "audio": _relative(job) or str(job.audio.absolute()),  # standard output can end up anywhere
            "text": utterance.text,
            "start": utterance.start,
            "duration": round(utterance.end - utterance.start, 3),
            "channel": job.channel,
            "score": round(utterance.score, 3),
        }
    )


def _relative(job: Job) -> str | None:
    """The way from the output's folder to the recording, so that the two can be moved together."""
    if not job.output or job.output.resolve().drive != job.audio.resolve().drive:
        return None
    folder = os.path.relpath(job.audio.parent.resolve(), job.output.parent.resolve())
    return Path(folder, job.audio.name).as_posix()


def _eaf(job: Job, tiers: Tiers) -> str:
    from pympi.Elan import Eaf, to_string

    eaf = Eaf(author="asrkit")
    eaf.adocument["DATE"] = datetime.now(UTC).isoformat(timespec="seconds")  # pympi misspells some zones
    eaf.remove_tier("default")
    relative, media_type = _relative(job), mimetypes.guess_type(job.audio.name)[0]
    eaf.add_linked_file(
        f"file:///{job.audio.absolute().as_posix().lstrip('/')}",  # without escapes, as ELAN writes it
        relative and (relative if relative.startswith("../") else f"./{relative}"),
        media_type or "unknown",
    )
    for name, entries in tiers.items():
        eaf.add_tier(name)
        for each in entries:
            eaf.add_annotation(name, round(each.start * 1000), round(each.end * 1000), each.text)
    eaf.properties = [("lastUsedAnnotationId", eaf.maxaid)]
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{to_string(eaf)}'


def _textgrid(tiers: Tiers, seconds: float) -> str:
    from praatio.textgrid import IntervalTier, Textgrid

    grid = Textgrid(0, seconds)
    for name, entries in tiers.items():
        intervals = [(each.start, each.end, escape_bytes(each.text)) for each in entries]
        grid.addTier(IntervalTier(name, intervals, 0, seconds), reportingMode="silence")
    with tempfile.TemporaryDirectory() as folder:  # praatio writes only to a path
        grid.save(f"{folder}/grid", "long_textgrid", includeBlankSpaces=True, reportingMode="silence")
        return Path(folder, "grid").read_text(encoding="utf-8")
