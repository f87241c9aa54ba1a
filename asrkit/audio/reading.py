"""Audio files as mono float32 at one rate, by the same code in training and inference."""

import logging
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from asrkit.audio.containers import HEAD_BYTES, SIGNATURES
from asrkit.audio.resampling import Resampler
from asrkit.audio.sound import Sound, open_sound
from asrkit.errors import UserError

log = logging.getLogger(__name__)

_SUFFIXES = {
    "lossless": ".wav .wave .bwf .w64 .rf64 .flac .sph .nist .aif .aiff .aifc .au .snd .caf .wv .ape .shn",
    "lossy": ".mp3 .mp2 .mpga .ogg .oga .opus .spx .m4a .m4b .m4r .aac .ac3 .wma .amr .awb .3ga .mka .weba",
    "video": ".mp4 .m4v .mov .mkv .webm .avi .wmv .asf .flv .3gp .3g2 .mpg .mpeg .ogv .ts .mts .m2ts .vob",
    "found so as to be refused, not passed over": ".raw .pcm .gsm .ulaw .alaw .ds2",
}
LOSSLESS_SUFFIXES = set(_SUFFIXES["lossless"].split())
AUDIO_SUFFIXES = set(" ".join(_SUFFIXES.values()).split())
BLOCK_SECONDS = 30.0


class Span(NamedTuple):
    start: float = 0.0  # in seconds
    duration: float | None = None
    channel: int | None = None


class Excerpt(NamedTuple):
    number: int  # the span's place in the list
    samples: np.ndarray
    channels_differ: bool  # whether channels with different speech were mixed


def read_audio(
    path: str | Path,
    sample_rate: int,
    start: float = 0.0,
    duration: float | None = None,
    channel: int | None = None,
) -> np.ndarray:
    """A file, or what it holds of a span in seconds, as float32 (N,) with a full scale of 1.

    A lossy file is decoded from its start each time, so take many spans of one with `read_spans`.
    """
    blocks = read_blocks(path, sample_rate, BLOCK_SECONDS, start, duration, channel)
    return np.concatenate([np.zeros(0, np.float32), *blocks])


def read_blocks(
    path: str | Path,
    sample_rate: int,
    seconds: float,
    start: float = 0.0,
    duration: float | None = None,
    channel: int | None = None,
) -> Iterator[np.ndarray]:
    """The samples of `read_audio` in blocks of about `seconds`, none of them empty."""
    with open_sound(path) as sound:
        cutter = _Cutter(sound, Span(start, duration, channel), sample_rate)
        for block in sound.blocks(max(1, round(seconds * sound.rate)), cutter.first, cutter.last):
            if len(samples := cutter.convert(block)):
                yield samples
        if len(samples := cutter.flush()):
            yield samples


def read_spans(path: str | Path, sample_rate: int, spans: Sequence[Span]) -> Iterator[Excerpt]:
    """What `read_audio` gives for each span, in no set order, for at most one decode of the file."""
    with open_sound(path) as sound:
        order = sorted(enumerate(spans), key=lambda pair: pair[1].start)
        for batch in [[pair] for pair in order] if sound.seeks_exactly else [order] * bool(order):
            yield from _one_pass(sound, batch, sample_rate)


def read_header(path: str | Path) -> tuple[int, float]:
    """The sample rate, and the length in seconds that the file claims."""
    with open_sound(path) as sound:
        return sound.rate, sound.seconds()


def channel_fault(channel: int | None, channels: int) -> str | None:
    if channel is None or 0 <= channel < channels:
        return None
    return f"no channel {channel} among its {channels}; count channels from 0"


def find_audio(folder: str | Path) -> list[Path]:
    """The audio and video files in and below a folder, sorted. Other binary files are named in the log."""
    audio, others = sort_files(folder)
    if skipped := [str(path) for path in others if b"\0" in _head(path)]:
        log.warning(
            "Passing over what is not audio: %s%s", ", ".join(skipped[:5]), ", ..." * (len(skipped) > 5)
        )
    return audio


def sort_files(folder: str | Path) -> tuple[list[Path], list[Path]]:
    """The recordings in and below a folder, and the other files, without hidden ones such as `._name.wav`."""

    def refuse(error: OSError) -> None:
        if error.filename != str(folder) or not isinstance(error, FileNotFoundError | NotADirectoryError):
            log.warning("Passing over %s: %s", error.filename, error.strerror)

    audio: list[Path] = []
    others: list[Path] = []
    visited = set()
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        visited.add(Path(parent).resolve())
        folders[:] = sorted(f for f in folders if f[0] != "." and Path(parent, f).resolve() not in visited)
        for path in (Path(parent, name) for name in names if name[0] != "."):
            is_audio = path.suffix.lower() in AUDIO_SUFFIXES or SIGNATURES.match(_head(path))
            (audio if is_audio else others).append(path)
    return sorted(audio), sorted(others)


def _head(path: Path) -> bytes:
    if not (path.is_file() and os.access(path, os.R_OK)):
        return b""
    with path.open("rb", buffering=0) as file:
        return file.read(HEAD_BYTES)


def _bounds(span: Span, rate: int) -> tuple[int, int | None]:
    first = round(span.start * rate)
    return first, None if span.duration is None else first + round(span.duration * rate)


class _Cutter:
    """Turns the blocks of one span into mono at the wanted rate."""

    def __init__(self, sound: Sound, span: Span, sample_rate: int) -> None:
        if fault := channel_fault(span.channel, sound.channels):
            raise UserError(fault)
        self.first, self.last = _bounds(span, sound.rate)
        self.channel, self.resample = span.channel, Resampler(sound.rate, sample_rate)

    def convert(self, block: np.ndarray) -> np.ndarray:
        return self.resample(block if self.channel is None else block[:, self.channel])

    def flush(self) -> np.ndarray:
        return self.resample(np.zeros(0, np.float32), last=True)


def _one_pass(sound: Sound, spans: list[tuple[int, Span]], sample_rate: int) -> Iterator[Excerpt]:
    """`spans` are numbered, and sorted by their start. Only those that overlap a block are held in memory."""
    firsts, lasts = zip(*(_bounds(span, sound.rate) for _, span in spans), strict=True)
    blocks = sound.blocks(round(BLOCK_SECONDS * sound.rate), firsts[0], None if None in lasts else max(lasts))
    position, begun = firsts[0], 0
    under_way: list[tuple[int, _Cutter, list[np.ndarray]]] = []
    while under_way or begun < len(spans):
        block = next(blocks, None)
        end = np.inf if block is None else position + len(block)
        while begun < len(spans) and firsts[begun] < end:
            under_way.append((spans[begun][0], _Cutter(sound, spans[begun][1], sample_rate), []))
            begun += 1
        going_on = []
        for number, cutter, pieces in under_way:
            if block is not None:
                stop = None if cutter.last is None else cutter.last - position
                pieces.append(cutter.convert(block[max(cutter.first - position, 0) : stop]))
            if block is None or (cutter.last is not None and cutter.last <= end):
                samples = np.concatenate([*pieces, cutter.flush()])
                yield Excerpt(number, samples, cutter.resample.mixer.channels_differ)
            else:
                going_on.append((number, cutter, pieces))
        under_way, position = going_on, end
