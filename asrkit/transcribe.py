"""Transcribe recordings, folders of them, or raw audio on standard input."""

import argparse
import logging
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from asrkit import cli
from asrkit.config.schema import DEVICES
from asrkit.errors import UserError
from asrkit.files import write_text
from asrkit.inference.rendering import FORMATS, render
from asrkit.inference.transcript import Transcript, join

if TYPE_CHECKING:
    import numpy as np

    from asrkit.inference.recognizer import Recognizer
    from asrkit.inference.stream import Stream

log = logging.getLogger("asrkit.transcribe")

STDIN = Path("-")
CHUNK_SECONDS = 0.1


def main() -> None:
    parser = argparse.ArgumentParser(prog="asrkit transcribe", description=__doc__)
    add = parser.add_argument
    add("model", metavar="MODEL", help="a run folder, its model/ or an export")
    add("audio", metavar="AUDIO", type=Path, nargs="+", help="files, folders, or - for raw 16-bit mono")
    add("--format", choices=FORMATS, default="text")
    add("--output-dir", type=Path, metavar="DIR", help="write a file for each recording here")
    add("--stream", action="store_true", help="recognise in chunks of 100 ms; needs model=streaming")
    add("--rate", type=int, default=16000, help="the sample rate of standard input (default: 16000)")
    add("--greedy", action="store_true", help="skip the search and the LM")
    add("--beam", type=int, metavar="N", help="the width of the search")
    add("--hotword", action="append", default=[], metavar="WORD", help="favour a word; may be repeated")
    add("--hotword-bonus", type=float, metavar="X", help="how strongly, as a natural logarithm")
    add("--device", choices=DEVICES, default="cpu", help="where a run's model computes (default: cpu)")
    add("--nbest", type=int, default=1, metavar="N", help="list alternatives, with --format json")
    args = parser.parse_intermixed_args()
    if args.nbest < 1 or (args.nbest > 1 and (args.stream or args.format != "json")):
        parser.error("--nbest takes a positive number, needs --format json, and does not go with --stream")

    with cli.command():
        from asrkit.inference.recognizer import Recognizer

        jobs = _plan(args)
        recognizer = Recognizer.load(
            args.model,
            greedy=args.greedy,
            beam=args.beam,
            hotwords=args.hotword,
            hotword_bonus=args.hotword_bonus,
            device=args.device,
        )
        if args.stream:
            recognizer.stream()  # refuse a model that cannot, once and not for each file
        named = args.format == "text" and (len(jobs) > 1 or args.audio[0].is_dir())
        failures = 0
        for path, output in jobs:
            try:
                pieces = render(args.format, str(path), _recognize(recognizer, path, args))
                if output:
                    write_text(output, "".join(pieces))
                else:
                    for piece in pieces:
                        print(f"{path}\t{piece}" if named else piece, end="", flush=True)
            except UserError as error:
                log.error("error: %s", error)
                failures += 1
        if failures:
            sys.exit(f"{failures} of {len(jobs)} recordings were not transcribed" if len(jobs) > 1 else 1)


def _plan(args: argparse.Namespace) -> list[tuple[Path, Path | None]]:
    """Each recording with its output file. A folder's layout is kept, and no file is ever overwritten."""
    from asrkit.audio.reading import find_audio

    found: list[tuple[Path, Path]] = []
    for given in args.audio:
        if not given.is_dir():
            found.append((given, Path(given.name)))
        elif inside := find_audio(given):
            found += [(path, path.relative_to(given)) for path in inside]
        else:
            raise UserError(f"{given}: no audio files in or below this folder; check the path")
    if args.output_dir is None:
        if len(found) > 1 and args.format in ("srt", "vtt"):
            raise UserError("a subtitle file holds one recording; add --output-dir DIR")
        if args.format == "ctm" and len({path.stem for path, _ in found}) < len(found):
            raise UserError("some recordings share a name, which CTM would mix up; add --output-dir DIR")
        return [(path, None) for path, _ in found]
    sources: dict[Path, Path] = {}
    for path, name in found:
        output = args.output_dir / name.with_suffix(".txt" if args.format == "text" else f".{args.format}")
        if output.exists():
            raise UserError(f"{output} exists; remove it, or choose another --output-dir")
        if sources.setdefault(output, path) != path:
            raise UserError(f"{sources[output]} and {path} would both go to {output}; transcribe them apart")
    return [(path, output) for output, path in sources.items()]


def _recognize(recognizer: "Recognizer", path: Path, args: argparse.Namespace) -> Iterable[Transcript]:
    """A file gives one transcript; live audio gives one at each pause."""
    from asrkit.audio.reading import read_blocks

    if not args.stream:
        return [
            recognizer.transcribe(_read_stdin(args.rate) if path == STDIN else path, args.rate, args.nbest)
        ]
    if path == STDIN:
        return filter(None, _finals(recognizer.stream(args.rate), _read_stdin(args.rate)))
    chunks = read_blocks(path, recognizer.sample_rate, CHUNK_SECONDS)
    return [join([[final] for final in _finals(recognizer.stream(), chunks) if final])]


def _finals(stream: "Stream", chunks: Iterable["np.ndarray"]) -> Iterator[Transcript]:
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


def _read_stdin(rate: int) -> Iterator["np.ndarray"]:
    """Ctrl-C is how a live recording ends, so it counts as the end of the input."""
    import numpy as np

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


if __name__ == "__main__":
    main()
