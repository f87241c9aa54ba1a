"""report.html: one run's results, curves, errors and provenance, on a page that is safe to share."""

import base64
import io
import os
import re
from collections.abc import Collection
from dataclasses import asdict
from pathlib import Path
from typing import Any
from urllib.parse import quote

import soundfile

from asrkit.audio.reading import read_audio
from asrkit.config.identity import PATH_KEYS
from asrkit.config.keys import as_paths, flatten
from asrkit.errors import UserError
from asrkit.reports.folder import RunView
from asrkit.reports.pages import write_page
from asrkit.scoring.scores import Scores
from asrkit.store.results import read_decode
from asrkit.store.run_folder import RunFolder
from asrkit.store.suspects import read_suspects

SUSPECTS = 20
LINKS = 100  # to the worst utterances of each row
CLIPS, SETS_WITH_CLIPS = 6, 3  # embedded, under a set's first decoder
CLIP_SECONDS = 30.0
CLIP_RATE = 16000
CLIP_FORMAT: dict[str, Any] = {
    "format": "MP3",
    "bitrate_mode": "CONSTANT",
    "compression_level": 0.85,
}  # 32 kbit/s


def write_report(run_dir: Path, audio: str = "link", readable: Collection[str] = ()) -> Path:
    """Write report.html from the run folder's own files. `audio` is as `report.audio`.

    Only the `readable` recordings are ever embedded: the paths in someone else's run could name any file.
    """
    from asrkit.reports import charts  # slow to import, and `score --html` draws none

    run, allowed = RunView(RunFolder(run_dir)), {Path(path).absolute() for path in readable}
    decodes: list[dict[str, Any]] = []
    heard: set[str] = set()
    for row in run.results.values():
        scores, table = read_decode(run_dir, row)
        clips = {} if audio == "none" else _links(scores, table, run_dir)
        if audio == "embed" and row["set"] not in heard and len(heard) < SETS_WITH_CLIPS:
            clips = _clips(scores, table, allowed) or clips
        decodes.append({"row": row, "scores": scores, "clips": clips})
        heard.add(row["set"])
    curves = charts.inline(charts.run_curves(run)) if run.metrics else None
    settings = flatten(asdict(run.config)) if run.config else {}
    named = [value for key, value in settings.items() if any(map(key.startswith, ("run_dir", *PATH_KEYS)))]
    folders = {str(path.parent) for value in named for path in as_paths(value) if path.is_absolute()}
    info, settings = _without_folders([run.info, settings], sorted(folders, key=len, reverse=True))
    values = {"info": info, "settings": settings, "epochs": len(run.metrics), "curves": curves}
    values["suspects"] = _suspects(run, linked=audio != "none")
    write_page(run.folder.report, "run.html", title=run_dir.resolve().name, decodes=decodes, **values)
    return run.folder.report


def write_scores_page(path: Path, row: dict[str, Any], scores: Scores, normalizer: str) -> None:
    """The same page for transcripts that come from no run."""
    decodes = [{"row": row, "scores": scores, "clips": {}}]
    write_page(path, "run.html", title=row["decoder"], decodes=decodes, info={"normalizer": normalizer})


def _without_folders(value: Any, known: list[str]) -> Any:
    """Each absolute path cut to its last name. The `known` folders are found even if they hold spaces."""
    if isinstance(value, dict):
        return {key: _without_folders(item, known) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_folders(item, known) for item in value]
    if not isinstance(value, str):
        return value
    # In a command, Hydra puts a backslash before spaces and brackets.
    spelt = ("".join(r"\\?" + re.escape(letter) for letter in f"{folder.rstrip('/')}/") for folder in known)
    return re.sub(rf"(?<![\w.</])(?:{'|'.join([*spelt, '/'])})(?:[^\s/,'\"]+/)*(?=\S)", "…/", value)


def _links(scores: Scores, table: dict[str, Any], run_dir: Path) -> dict[int, str]:
    """Relative addresses of the worst utterances, by index."""
    worst = scores.worst()[:LINKS]
    links = {n: _link(run_dir, *(table[key][n] for key in ("audio", "start", "duration"))) for n in worst}
    return {index: link for index, link in links.items() if link}


def _link(run_dir: Path, audio: str, start: float, seconds: float | None) -> str | None:
    if not Path(audio).is_file():
        return None
    span = f"#t={start:.2f}" + (f",{start + seconds:.2f}" if seconds else "")
    return quote(os.fsencode(os.path.relpath(audio, run_dir.absolute()))) + span


def _suspects(run: RunView, linked: bool) -> dict[str, Any]:
    rows = read_suspects(run.folder.suspects, SUSPECTS)
    for row in rows if linked else ():
        row["link"] = _link(run.path, row["audio"], row["start"], row["duration"])
    ids, said, heard = ([row[name] for row in rows] for name in ("id", "text", "heard"))
    return {"rows": rows, "scores": Scores(ids, ids, said, heard)}


def _clips(scores: Scores, table: dict[str, Any], allowed: set[Path]) -> dict[int, str]:
    """The start of each of the worst utterances as MP3, which every browser plays, by index."""
    clips = {}
    for index in scores.worst()[:CLIPS]:
        audio, start, seconds, channel = (
            table[key][index] for key in ("audio", "start", "duration", "channel")
        )
        if Path(audio) not in allowed:
            continue
        try:
            samples = read_audio(audio, CLIP_RATE, start, min(seconds or CLIP_SECONDS, CLIP_SECONDS), channel)
        except (UserError, OSError):
            continue
        if len(samples):
            clip = io.BytesIO()
            soundfile.write(clip, samples.clip(-1, 1), CLIP_RATE, **CLIP_FORMAT)
            clips[index] = "data:audio/mpeg;base64," + base64.b64encode(clip.getvalue()).decode()
    return clips
