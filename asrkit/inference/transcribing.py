"""What `asrkit transcribe` does with one recording, or with standard input."""

import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from asrkit.audio.reading import BLOCK_SECONDS, read_blocks
from asrkit.errors import UserError
from asrkit.inference.jobs import Job
from asrkit.inference.recognizer import Recognizer
from asrkit.inference.rendering import render
from asrkit.inference.stream import Stream
from asrkit.inference.transcript import Transcript, join

STDIN = Path("-")
CHUNK_SECONDS = 0.1


def transcribe_job(
    recognizer: Recognizer, job: Job, *, kind: str, stream: bool, stdin_rate: int, nbest: int, named: bool
) -> Iterator[str]:
    """A file gives one transcript; live audio gives one at each pause. `named` puts the path before each."""
    if job.audio == STDIN:
        rate, blocks = stdin_rate, _read_stdin(stdin_rate)
    else:
        rate, seconds = recognizer.sample_rate, CHUNK_SECONDS if stream else BLOCK_SECONDS
        blocks = read_blocks(job.audio, rate, seconds, channel=job.channel)
    parts: Iterable[Transcript]
    if not stream:
        parts = [recognizer.transcribe(blocks, rate, nbest)]
    else:
        parts = filter(None, _finals(recognizer.stream(rate), blocks))
        if job.audio != STDIN:
            parts = [join([[final] for final in parts])]
    for piece in render(kind, str(job.audio), parts, job.channel):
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
