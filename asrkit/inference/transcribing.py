"""What `asrkit transcribe` does with one recording, or with standard input."""

import shutil
import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from asrkit.audio.reading import BLOCK_SECONDS
from asrkit.errors import UserError
from asrkit.inference.annotations import annotate
from asrkit.inference.jobs import Job, Reading
from asrkit.inference.recognizer import Recognizer
from asrkit.inference.rendering import ANNOTATIONS, render
from asrkit.inference.stream import Stream
from asrkit.inference.transcript import Transcript, join

STDIN = Path("-")
CHUNK_SECONDS = 0.1


def transcribe_job(recognizer: Recognizer, job: Job, args: Namespace) -> Iterator[str]:
    """A file gives one transcript; live audio gives one at each pause."""
    parts: Iterable[Transcript]
    if job.audio == STDIN and args.stream:
        parts = filter(None, _finals(recognizer.stream(args.rate), _read_stdin(args.rate)))
    elif job.audio == STDIN:
        parts = [recognizer.transcribe(_read_stdin(args.rate), args.rate, args.nbest)]
    else:
        audio = Reading(job, recognizer.sample_rate, CHUNK_SECONDS if args.stream else BLOCK_SECONDS)
        if args.stream:
            transcript = join([[final] for final in _finals(recognizer.stream(), audio) if final])
        else:
            transcript = recognizer.transcribe(audio, nbest=args.nbest)
        if args.format in ANNOTATIONS:
            yield annotate(args.format, job, transcript, audio.seconds, args.min_score)
            return
        parts = [transcript]
    named = args.format == "text" and not job.output and args.audio != [job.audio]
    for piece in render(args.format, str(job.audio), parts, job.channel):
        yield f"{job.audio}\t{piece}" if named else piece


def _finals(stream: Stream, chunks: Iterable[np.ndarray]) -> Iterator[Transcript]:
    """Final words as they come. Meanwhile a terminal shows the partial ones, on a line that is rewritten."""

    def show(text: object) -> None:
        width = shutil.get_terminal_size().columns - 1
        print(f"\r\033[K{str(text)[-width:]}", end="", file=sys.stderr, flush=True)

    terminal = sys.stderr.isatty()
    for chunk in chunks:
        if final := stream.accept(chunk):
            if terminal:
                show("")
            yield final
        if terminal:
            show(stream.partial())
    if terminal:
        show("")
    yield stream.finish()


def _read_stdin(rate: int) -> Iterator[np.ndarray]:
    """Ctrl-C is how a live recording ends, so it counts as the end of the input."""
    read, size = sys.stdin.buffer.read, 2 * int(rate * CHUNK_SECONDS)
    with suppress(KeyboardInterrupt):
        data = read(size)
        if data.startswith((b"RIFF", b"fLaC", b"OggS", b"ID3", b"NIST")):
            raise UserError(
                "standard input holds a file, not raw samples; name the file, or use arecord -t raw"
            )
        while data:
            yield np.frombuffer(data, "<i2", len(data) // 2)
            data = read(size)
