"""A command's recordings, where the output of each goes, and a batch that outlives any one of them."""

import logging
import os.path
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from asrkit.audio.reading import BLOCK_SECONDS, find_audio, read_blocks
from asrkit.errors import UserError
from asrkit.files import write_text
from asrkit.inference.rendering import FORMATS

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Job:
    audio: Path
    name: str  # without spaces, and no other job's
    channel: int | None = None  # counted from 0; all are mixed down by default
    output: Path | None = None  # standard output by default


class Reading(Iterator[np.ndarray]):
    """A job's samples in blocks. It counts them, since a header can be wrong about the length."""

    def __init__(self, job: Job, rate: int, block_seconds: float = BLOCK_SECONDS) -> None:
        self._blocks = read_blocks(job.audio, rate, block_seconds, channel=job.channel)
        self._rate, self._samples = rate, 0

    def __next__(self) -> np.ndarray:
        block = next(self._blocks)
        self._samples += len(block)
        return block

    @property
    def seconds(self) -> float:
        return self._samples / self._rate


def plan(paths: Sequence[Path], kind: str, output_dir: Path | None, channel: int | None) -> list[Job]:
    """A job for each recording in `paths`. Output files keep the layout of the folders."""
    if channel is not None and channel < 0:
        raise UserError(f"--channel {channel}; count channels from 0")
    found: dict[Path, Path] = {}
    for given in paths:
        if not os.path.isdir(given):  # noqa: PTH112, since Path.is_dir raises on a name that is too long
            found[given] = Path(given.name)
        elif inside := find_audio(given):
            found |= {path: path.relative_to(given) for path in inside}
        else:
            raise UserError(f"{given}: no audio files in or below this folder; check the path")
    if not output_dir and len(found) > 1 and not FORMATS[kind].holds_many:
        raise UserError(f"a file in the format {kind} holds one recording; add --output-dir DIR")
    if not output_dir and kind == "ctm" and len({path.stem for path in found}) < len(found):
        raise UserError("some recordings share a name, which CTM would mix up; add --output-dir DIR")
    jobs, uses = [], Counter[str]()
    for path, inner in found.items():
        name = "_".join(" ".join(inner.with_suffix("").parts).split())
        uses[name] += 1
        output = output_dir and output_dir / inner.with_suffix(FORMATS[kind].suffix)
        jobs.append(Job(path, f"{name}~{uses[name]}" if uses[name] > 1 else name, channel, output))
    return jobs


def run_all(jobs: Sequence[Job], work: Callable[[Job], Iterable[str]]) -> None:
    """Write what `work` gives for each job. One that fails is reported, and the rest are still done."""
    failures: list[str] = []
    sources: dict[Path, Path] = {}

    def attempt(job: Job) -> Iterator[str]:
        try:
            if not job.output:
                yield from work(job)
            elif job.output in sources:
                raise UserError(
                    f"{sources[job.output]} and {job.audio} would both go to {job.output}; rename one"
                )
            elif job.output.exists():
                raise UserError(f"{job.output} exists; remove it, or choose another --output-dir")
            else:
                write_text(job.output, "".join(work(job)))
                sources[job.output] = job.audio
        except Exception as error:
            if len(jobs) == 1 and not isinstance(error, UserError):
                raise
            cause = str(error) if isinstance(error, UserError | OSError) else repr(error)
            named = any(str(path) in cause for path in (job.audio, job.output) if path)
            failures.append(cause if named else f"{job.audio}: {cause}")
            if len(jobs) == 1:
                raise UserError(failures[0]) from None
            log.error("error: %s", failures[-1])

    for job in jobs:
        for piece in attempt(job):  # printed out here, since a closed pipe is no fault of one recording
            print(piece, end="", flush=True)
    if failures:
        sys.exit(f"{len(failures)} of {len(jobs)} recordings failed. The first: {failures[0]}")
