"""What `asrkit align` does with one recording and its transcript."""

import os.path
import re
from collections.abc import Iterator
from pathlib import Path

from asrkit.audio.reading import BLOCK_SECONDS, read_blocks
from asrkit.errors import UserError
from asrkit.files import read_lines
from asrkit.inference.alignment import align
from asrkit.inference.jobs import Job
from asrkit.inference.recognizer import Recognizer
from asrkit.inference.rendering import render

# No space; a path's start; a slash in the first word; a backslash; or an extension.
FILE_NAME = re.compile(r"^\S*$|^[~.]*/|^\S+/|\\|\.[^\W\d]\w{0,7}$")


def read_transcript(argument: str) -> str:
    """The text of the file that `argument` names, or itself if it is words that cannot be a file's name."""
    if os.path.exists(argument):  # noqa: PTH110, since Path.exists raises on a long sentence
        return "".join(read_lines(Path(argument)))
    if FILE_NAME.search(argument.strip()):
        raise UserError(f"{argument:.300}: no such file; correct the name, or give the words with --text")
    return argument


def align_job(recognizer: Recognizer, job: Job, *, kind: str, text: str | None) -> Iterator[str]:
    """Without `text`, the transcript is the `.txt` file beside the recording."""
    if text is None:
        beside = [path for suffix in (".txt", ".TXT") if (path := job.audio.with_suffix(suffix)).is_file()]
        if not beside:
            raise UserError(f"{job.audio}: no transcript; put it in {job.audio.with_suffix('.txt')}")
        text = "".join(read_lines(beside[0]))
    blocks = read_blocks(job.audio, recognizer.sample_rate, BLOCK_SECONDS, channel=job.channel)
    return render(kind, str(job.audio), [align(recognizer, blocks, text)], job.channel)
