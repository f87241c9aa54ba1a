"""What `asrkit align` does with one recording and its transcript."""

import logging
import os.path
import re
from argparse import Namespace
from collections.abc import Iterable, Sequence
from functools import partial
from heapq import nlargest
from pathlib import Path
from typing import TYPE_CHECKING, Any

from asrkit.errors import UserError
from asrkit.files import read_lines
from asrkit.inference.alignment import Alignment, align
from asrkit.inference.annotations import annotate
from asrkit.inference.jobs import Job, Reading, run_all
from asrkit.inference.rendering import ANNOTATIONS, clock, render

if TYPE_CHECKING:
    from asrkit.inference.options import Model

log = logging.getLogger(__name__)

SHOWN = 10
# No space; a path's start; a slash in the first word; a backslash; or an extension.
FILE_NAME = re.compile(r"^\S*$|^[~.]*/|^\S+/|\\|\.[^\W\d]\w{0,7}$")


def read_transcript(argument: str) -> str:
    """The text of the file that `argument` names, or itself if it is words that cannot be a file's name."""
    if os.path.exists(argument):  # noqa: PTH110, since Path.exists raises on a long sentence
        return "".join(read_lines(Path(argument)))
    if FILE_NAME.search(argument.strip()):
        raise UserError(f"{argument:.300}: no such file; correct the name, or give the words with --text")
    return argument


def align_jobs(model: "Model", jobs: Sequence[Job], args: Namespace, text: str | None) -> None:
    """Without `text`, each transcript is the `.txt` file beside its recording."""
    if not hasattr(model, "segments"):
        raise UserError(f"{args.model} gives no frames to align with; name a CTC model")
    run_all(jobs, partial(_align, model, args, text))


def _align(recognizer: Any, args: Namespace, text: str | None, job: Job) -> Iterable[str]:
    if text is None:
        beside = [path for suffix in (".txt", ".TXT") if (path := job.audio.with_suffix(suffix)).is_file()]
        if not beside:
            raise UserError(f"{job.audio}: no transcript; put it in {job.audio.with_suffix('.txt')}")
        text = "".join(read_lines(beside[0]))
    audio = Reading(job, recognizer.sample_rate)
    found = align(recognizer, audio, text, verbatim=args.verbatim)
    _report(job, found)
    if args.format in ANNOTATIONS:
        return [annotate(args.format, job, found, audio.seconds, args.min_score)]
    return render(
        args.format,
        str(job.audio),
        [found],
        job.channel,
        unplaced=[each._asdict() for each in found.unplaced],
        untranscribed=[{"start": start, "end": end} for start, end in found.untranscribed],
    )


def _report(job: Job, found: Alignment) -> None:
    """Say how much was left out, and show the longest parts."""
    if found.unplaced:
        words = sum(len(each.text.split()) for each in found.unplaced)
        log.warning(f"{job.audio}: {words:,} of {words + len(found.words):,} words were not found:")
        _show(
            [f"line {line}: {text:.80}" for line, text in found.unplaced],
            [len(each.text) for each in found.unplaced],
        )
    if found.untranscribed:
        lengths = [end - start for start, end in found.untranscribed]
        log.warning(f"{job.audio}: {sum(lengths):,.1f} s of speech are not in the transcript:")
        _show([f"{clock(start)} to {clock(end)}" for start, end in found.untranscribed], lengths)


def _show(entries: Sequence[str], lengths: Sequence[float]) -> None:
    for index in sorted(nlargest(SHOWN, range(len(entries)), key=lengths.__getitem__)):
        log.warning(f"  {entries[index]}")
    if len(entries) > SHOWN:
        log.warning(f"  and {len(entries) - SHOWN:,} shorter ones, which --format json lists")
