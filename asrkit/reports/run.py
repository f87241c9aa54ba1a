"""report.html: one run's results, curves, errors and provenance on a page that needs no other file."""

import base64
import io
from pathlib import Path
from typing import Any

import soundfile

from asrkit.audio import read_audio
from asrkit.errors import UserError
from asrkit.reports.folder import Run
from asrkit.reports.pages import write_page
from asrkit.scoring.results import read_decode
from asrkit.scoring.scores import Scores

CLIPS = 6  # for each set, under its first decoder
SETS_WITH_CLIPS = 3
CLIP_SECONDS = 30.0
CLIP_RATE = 16000
CLIP_FORMAT: dict[str, Any] = {
    "format": "MP3",
    "bitrate_mode": "CONSTANT",
    "compression_level": 0.85,
}  # 32 kbit/s


def write_report(run_dir: Path) -> Path:
    """Write report.html from the run folder's own files. Audio that has moved away is left out."""
    from asrkit.reports import charts  # slow to import, and `score --html` draws none

    run = Run(run_dir)
    decodes: list[dict[str, Any]] = []
    heard: set[str] = set()
    for row in run.results.values():
        scores, table = read_decode(run_dir, row)
        wants_clips = row["set"] not in heard and len(heard) < SETS_WITH_CLIPS
        decodes.append({"row": row, "scores": scores, "clips": _clips(scores, table) if wants_clips else {}})
        heard.add(row["set"])
    path = run_dir / "report.html"
    curves = charts.inline(charts.run_curves(run)) if run.metrics else None
    values = {"info": run.info, "settings": run.settings, "epochs": len(run.metrics), "curves": curves}
    write_page(path, "run.html", title=run_dir.resolve().name, decodes=decodes, **values)
    return path


def write_scores_page(path: Path, row: dict[str, Any], scores: Scores, normalizer: str) -> None:
    """The same page for transcripts that come from no run."""
    decodes = [{"row": row, "scores": scores, "clips": {}}]
    write_page(path, "run.html", title=row["decoder"], decodes=decodes, info={"normalizer": normalizer})


def _clips(scores: Scores, table: dict[str, Any]) -> dict[int, str]:
    """The start of each of the worst utterances as base64 MP3, which every browser plays, by index."""
    clips = {}
    for index in scores.worst()[:CLIPS]:
        audio, start, seconds, channel = (
            table[key][index] for key in ("audio", "start", "duration", "channel")
        )
        try:
            samples = read_audio(audio, CLIP_RATE, start, min(seconds or CLIP_SECONDS, CLIP_SECONDS), channel)
        except (UserError, OSError):
            continue
        if len(samples):
            clip = io.BytesIO()
            soundfile.write(clip, samples.clip(-1, 1), CLIP_RATE, **CLIP_FORMAT)
            clips[index] = base64.b64encode(clip.getvalue()).decode()
    return clips
