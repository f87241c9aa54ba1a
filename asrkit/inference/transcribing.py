"""What `asrkit transcribe` does with one recording, or with standard input."""

import shutil
import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from asrkit.audio.reading import BLOCK_SECONDS
from asrkit.audio.resampling import Resampler
from asrkit.errors import UserError
from asrkit.inference.annotations import annotate
from asrkit.inference.jobs import Job, Reading, run_all
from asrkit.inference.recognizer import Recognizer
from asrkit.inference.rendering import ANNOTATIONS, render
from asrkit.inference.stream import Stream
from asrkit.inference.transcript import Transcript, join

if TYPE_CHECKING:
    from asrkit.inference.options import Model

STDIN = Path("-")
CHUNK_SECONDS = 0.1


def transcribe_jobs(model: "Model", jobs: Sequence[Job], args: Namespace) -> None:
    if isinstance(model, Recognizer) and args.stream:
        model.stream()  # refuse a model that cannot, once and not for each file
    run_all(jobs, partial(_transcribe, model, args))


def _transcribe(model: "Model", args: Namespace, job: Job) -> Iterator[str]:
    """A file gives one transcript; live audio gives one at each pause."""
    rate = model.sample_rate

    def recognize(blocks: Iterator[np.ndarray]) -> Iterable[Transcript]:
        if not isinstance(model, Recognizer):
            return [model.transcribe(blocks)]
        return (
            _finals(model.stream(), blocks) if args.stream else [model.transcribe(blocks, nbest=args.nbest)]
        )

    if job.audio == STDIN:
        parts = recognize(_read_stdin(args.rate, rate))
    else:
        audio = Reading(job, rate, CHUNK_SECONDS if args.stream else BLOCK_SECONDS)
        parts = list(recognize(audio))
        if args.stream:
            parts = [join([[final] for final in parts])]
        if args.format in ANNOTATIONS:
            yield annotate(args.format, job, parts[0], audio.seconds, args.min_score)
            return
    named = args.format == "text" and not job.output and args.audio != [job.audio]
    for piece in render(args.format, str(job.audio), parts, job.channel, tagged=bool(args.grammar)):
        yield f"{job.audio}\t{piece}" if named else piece


def _finals(stream: Stream, chunks: Iterable[np.ndarray]) -> Iterator[Transcript]:
    """Final words as they come. Meanwhile a terminal shows the partial ones, on a line that is rewritten."""

    def show(text: object) -> None:
        width = shutil.get_terminal_size().columns - 1
        print(f"\r\033[K{str(text)[-width:]}", end="", file=sys.stderr, flush=True)

    terminal = sys.stderr.isatty()
    for chunk in chunks:
        if (final := stream.accept(chunk)) or final.rejected:
            if terminal:
                show("")
            yield final
        if terminal:
            show(stream.partial())
    if terminal:
        show("")
    if (final := stream.finish()) or final.rejected:
        yield final


def _read_stdin(rate: int, model_rate: int) -> Iterator[np.ndarray]:
    """Ctrl-C is how a live recording ends, so it counts as the end of the input."""
    resample = Resampler(rate, model_rate)
    read, size = sys.stdin.buffer.read, 2 * int(rate * CHUNK_SECONDS)
    with suppress(KeyboardInterrupt):
        data = read(size)
        if data.startswith((b"RIFF", b"fLaC", b"OggS", b"ID3", b"NIST")):
            raise UserError(
                "standard input holds a file, not raw samples; name the file, or use arecord -t raw"
            )
        while data:
            yield resample(np.frombuffer(data, "<i2", len(data) // 2))
            data = read(size)
    yield resample(np.zeros(0, np.float32), last=True)
