"""An open audio file of any format, as one run of samples with the rate and channels of its start."""

import shlex
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import groupby
from pathlib import Path
from typing import BinaryIO

import numpy as np
import soundfile
import soxr

from asrkit.audio.containers import Part, find_parts
from asrkit.audio.decoders import Block, FFmpeg, Sndfile, Undecodable
from asrkit.audio.resampling import check_rate
from asrkit.errors import UserError


class Sound:
    def __init__(self, file: BinaryIO) -> None:
        self._file, self._parts = file, find_parts(file)
        self.seeks_exactly = len(self._parts) == 1 and self._parts[0].seeks_exactly
        self._first = self._open(self._parts[0])
        self.rate, self.channels = self._first.rate, self._first.channels

    def seconds(self) -> float:
        """The length that the file claims, found without decoding. Ask this or `blocks`, not both."""
        return sum(decoder.seconds() for decoder in self._decoders())

    def blocks(self, size: int, first: int, last: int | None) -> Iterator[np.ndarray]:
        """Samples `first` to `last` as float32 (size, channels), the final block shorter.

        Unless the file seeks exactly, this decodes from its start, and can be called only once.
        """
        if self.seeks_exactly and isinstance(self._first, Sndfile):
            yield from (block for _, block in self._first.blocks(size, first, last))
            return
        decoded = (block for decoder in self._decoders() for block in decoder.blocks(size))
        yield from _in_blocks(_between(self._conformed(decoded), first, last), size)

    def close(self) -> None:
        self._first.close()

    def _open(self, part: Part) -> Sndfile | FFmpeg:
        return (Sndfile if part.library == "sndfile" else FFmpeg)(self._file, part)

    def _decoders(self) -> Iterator[Sndfile | FFmpeg]:
        yield self._first
        for part in self._parts[1:]:
            with closing(self._open(part)) as decoder:
                yield decoder

    def _conformed(self, decoded: Iterable[Block]) -> Iterator[np.ndarray]:
        """Joined recordings need not have one rate or one number of channels."""
        for rate, run in groupby(decoded, lambda block: block[0]):
            check_rate(rate)
            stream = None if rate == self.rate else soxr.ResampleStream(rate, self.rate, self.channels)
            for _, block in run:
                if block.shape[1] != self.channels:
                    block = block.mean(1, keepdims=True).repeat(self.channels, 1)
                yield block if stream is None else stream.resample_chunk(block)
            if stream is not None:
                yield stream.resample_chunk(np.zeros((0, self.channels), np.float32), last=True)


@contextmanager
def open_sound(path: str | Path) -> Iterator[Sound]:
    """Open a recording, and put its name on any fault that is met while it is open."""
    try:
        with Path(path).open("rb", buffering=0) as file, closing(Sound(file)) as sound:
            check_rate(sound.rate)
            yield sound
    except UserError as error:
        raise UserError(f"{path}: {error}") from None
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}; correct the path or leave it out") from None
    except (soundfile.LibsndfileError, Undecodable) as error:
        cause = getattr(error, "error_string", str(error)).removeprefix("Error : ").rstrip(".")
        command = shlex.join(["ffmpeg", "-i", str(path), f"{Path(path).with_suffix('')}-converted.wav"])
        raise UserError(
            f"{path}: cannot be decoded ({cause}); copy it again, or convert it: {command}"
        ) from None


def _between(blocks: Iterable[np.ndarray], first: int, last: int | None) -> Iterator[np.ndarray]:
    position = 0
    for block in blocks:
        if position + len(block) > first:
            yield block[max(first - position, 0) : None if last is None else last - position]
        position += len(block)
        if last is not None and position >= last:
            return


def _in_blocks(pieces: Iterable[np.ndarray], size: int) -> Iterator[np.ndarray]:
    held, count = [], 0
    for piece in pieces:
        held.append(piece)
        if (count := count + len(piece)) >= size:
            joined, whole = np.concatenate(held), count - count % size
            yield from np.split(joined[:whole], whole // size)
            held, count = [joined[whole:]], count - whole
    if count:
        yield np.concatenate(held)
