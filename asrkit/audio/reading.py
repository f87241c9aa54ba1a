"""Audio files and arrays as mono float32 at one rate, by the same code in training and inference."""

import os
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import soundfile

from asrkit.audio.resampling import Resampler
from asrkit.errors import UserError

READABLE_SUFFIXES = {".wav", ".flac", ".mp3", ".ogg", ".oga", ".opus", ".sph", ".aif", ".aiff", ".au", ".caf"}
# Files of these kinds are found too, so that they are refused with a cure and not passed over in silence.
AUDIO_SUFFIXES = READABLE_SUFFIXES | {".m4a", ".mp4", ".aac", ".webm", ".wma", ".amr"}
BLOCK_SECONDS = 30.0
MP3_PADDING = 2048  # bytes: more than the frame that an encoder may add at the end


def read_audio(
    path: str | Path,
    sample_rate: int,
    start: float = 0.0,
    duration: float | None = None,
    channel: int | None = None,
) -> np.ndarray:
    """A file, or what it holds of a span in seconds, as float32 (N,) with a full scale of 1."""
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
    with _open(path) as file:
        if channel is not None and channel >= file.channels:
            raise UserError(f"no channel {channel} among its {file.channels}; count channels from 0")
        resample = Resampler(file.samplerate, sample_rate)
        first = round(start * file.samplerate)
        if first >= file.frames:
            return
        if first:
            file.seek(first)
        # The header's length is only an upper bound: the samples that can be decoded count.
        left = file.frames - first
        if duration is not None:  # asking for more would run a decoder into any tag at the file's end
            left = min(left, round(duration * file.samplerate))
        size = max(1, round(seconds * file.samplerate))
        while left:
            block = file.read(min(size, left), "float32", always_2d=True)
            left = left - len(block) if len(block) else 0
            block = resample(block if channel is None else block[:, channel], last=not left)
            if len(block):
                yield block


def read_header(path: str | Path) -> tuple[int, float]:
    """The sample rate, and the length in seconds that the file claims."""
    with _open(path) as file:
        return file.samplerate, file.frames / file.samplerate


def find_audio(folder: str | Path) -> list[Path]:
    """The audio files in and below a folder, sorted, without hidden ones such as macOS's `._name.wav`."""
    found, visited = [], set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        visited.add(Path(parent).resolve())
        folders[:] = sorted(f for f in folders if f[0] != "." and Path(parent, f).resolve() not in visited)
        found += [Path(parent, name) for name in names if name[0] != "."]
    return sorted(path for path in found if path.suffix.lower() in AUDIO_SUFFIXES)


class _Sequential(soundfile.SoundFile):
    """soundfile seeks after each read of a seekable file, which garbles MP3 and trips on a wrong length."""

    def seekable(self) -> bool:
        return False


@contextmanager
def _open(path: str | Path) -> Iterator[soundfile.SoundFile]:
    """Open a recording, and put its name on any fault that is met while it is open."""
    try:
        with Path(path).open("rb", buffering=0) as raw:
            if not (size := os.fstat(raw.fileno()).st_size):
                raise UserError("an empty file; copy it again or leave it out")
            with _Sequential(os.dup(raw.fileno())) as file:  # by content, whatever the name says
                yield file
                # An MP3's length may be a guess, and libsndfile stops there though a frame or tag follows.
                unread = size - raw.tell() if file.format == "MP3" else 0
                if unread > MP3_PADDING and file.tell() >= file.frames and raw.read(1) in (b"\xff", b"I"):
                    raise UserError(f"its header understates its length; convert it: {_conversion(path)}")
    except UserError as error:
        raise UserError(f"{path}: {error}") from None
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}; correct the path or leave it out") from None
    except soundfile.LibsndfileError as error:
        cause = error.error_string.removeprefix("Error : ").rstrip(".")
        cure = f"copy it again, or convert it: {_conversion(path)}"
        raise UserError(f"{path}: cannot be decoded ({cause}); {cure}") from None


def _conversion(path: str | Path) -> str:
    return shlex.join(["ffmpeg", "-i", str(path), f"{Path(path).with_suffix('')}-converted.wav"])
