"""libsndfile and FFmpeg behind one interface: a rate, channels, a length, and blocks of samples."""

import io
import os
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np
import soundfile

from asrkit.audio.containers import Part
from asrkit.errors import UserError

Block = tuple[int, np.ndarray]  # a sample rate, and float32 (N, channels)

# Only containers that hold their own sound. A playlist would make FFmpeg open other files and addresses.
FFMPEG_FORMATS = (
    "aac,ac3,amr,ape,asf,avi,caf,dss,dts,eac3,flac,flv,loas,matroska,mov,mp3,mpc,mpc8,mpeg,mpegts,mxf,ogg,"
    "rm,shn,tta,voc,wav,wv"
)
FFMPEG_OPTIONS = {"format_whitelist": FFMPEG_FORMATS, "protocol_whitelist": "none"}
MIN_GAP, MAX_GAPS = 0.1, 3600.0  # seconds of a jump in the timestamps that becomes silence, and of them all
MAX_DAMAGED_PACKETS, MAX_DAMAGED_SHARE = 20, 0.05  # joins and tags inside an MP3 file look like damage
MP3_BIT_RATES = (  # in kbit/s, of MPEG-2 and of MPEG-1
    (0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160, 0),
    (0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 0),
)
MP3_SAMPLE_RATES = (44100, 48000, 32000, 48000)  # of MPEG-1; the last is reserved
MAX_EMPTY_BYTES = 8192
LENGTH_TOLERANCE = 0.3  # seconds that an encoder's padding may add to the length in a header


class Undecodable(Exception):
    """With the library's words for the cause."""


class Sndfile:
    def __init__(self, file: BinaryIO, part: Part) -> None:
        file.seek(0)
        is_whole = (part.start, part.end) == (0, os.fstat(file.fileno()).st_size)
        self._file = _Sequential(os.dup(file.fileno()) if is_whole else _Window(file, part))
        self.rate, self.channels = self._file.samplerate, self._file.channels
        self._position = 0
        if not self._file.frames and part.end - part.start > MAX_EMPTY_BYTES:
            self.close()
            raise Undecodable("its header counts no samples, as if it was never closed")

    def seconds(self) -> float:
        if self._file.frames < 2**62:
            return self._file.frames / self.rate
        return sum(len(block) for _, block in self.blocks(self.rate)) / self.rate  # an Ogg file cut short

    def blocks(self, size: int, first: int = 0, last: int | None = None) -> Iterator[Block]:
        # Asking for more than the header's length would run a decoder into any tag at the file's end.
        last = self._file.frames if last is None else min(last, self._file.frames)
        if first >= last:
            return
        if first != self._position:
            self._position = self._file.seek(first)
        while len(block := self._file.read(min(size, last - self._position), "float32", always_2d=True)):
            self._position += len(block)
            yield self.rate, block

    def close(self) -> None:
        self._file.close()


class FFmpeg:
    def __init__(self, file: BinaryIO, part: Part) -> None:
        import av

        file.seek(part.start + 8)
        for_wav = {"ignore_length": "1"} if file.read(4) == b"WAVE" else {}  # its header may be wrong
        try:
            self._container = av.open(_Window(file, part), "r", container_options=FFMPEG_OPTIONS | for_wav)
        except av.FFmpegError:
            raise Undecodable("damaged, or not a kind of audio that is read") from None
        tracks = [track for track in self._container.streams.audio if track.codec_context]
        if not tracks:
            self.close()
            raise UserError("holds no sound; leave it out")
        self._track = max(tracks, key=lambda track: bool(track.disposition & av.stream.Disposition.default))
        self.rate, self.channels = self._track.codec_context.sample_rate, self._track.codec_context.channels
        self._origin = (self._container.start_time or 0) / av.time_base
        self._claimed = (self._container.duration or 0) / av.time_base

    def seconds(self) -> float:
        """Counted from the packets, since a header may have no length, a guess, or the first part's alone."""
        ends = (packet.pts + (packet.duration or 0) for packet in self._packets() if packet.pts is not None)
        counted = max(float(max(ends, default=0) * (self._track.time_base or 0)) - self._origin, 0)
        return self._claimed if abs(counted - self._claimed) < LENGTH_TOLERANCE else counted

    def blocks(self, size: int) -> Iterator[Block]:
        import av

        form, converter, expected, silence = None, av.AudioResampler(), self._origin, 0.0
        for frame, follows_damage in self._frames():
            rate, channels = frame.sample_rate, frame.layout.nb_channels
            time = expected if frame.time is None else frame.time
            gap, expected = time - expected, time + frame.samples / rate
            if (0 if follows_damage else MIN_GAP) < gap < MAX_GAPS - silence:  # so that later times hold
                silence += gap
                for left in range(round(gap * rate), 0, -size):
                    yield rate, np.zeros((min(left, size), channels), np.float32)
            if form != (form := (rate, frame.format.name, frame.layout.name)):
                converter = av.AudioResampler("flt")
            for converted in converter.resample(frame):
                samples = np.frombuffer(converted.planes[0], np.float32, converted.samples * channels)  # type: ignore[call-overload]
                yield rate, samples.reshape(-1, channels)

    def close(self) -> None:
        self._container.close()

    def _frames(self) -> Iterator[tuple[Any, bool]]:
        import av

        count, damaged, latest = 0, 0, -1
        for count, packet in enumerate(self._packets(), 1):
            try:
                frames = packet.decode()
            except av.FFmpegError:
                frames, damaged, latest = [], damaged + 1, count
            if damaged > MAX_DAMAGED_PACKETS + MAX_DAMAGED_SHARE * count:
                break
            yield from ((frame, latest == count - 1) for frame in frames)
        if damaged > min(MAX_DAMAGED_PACKETS + MAX_DAMAGED_SHARE * count, count / 3):
            raise Undecodable(f"{damaged:,} of {count:,} packets are damaged")

    def _packets(self) -> Iterator[Any]:
        import av

        try:
            is_mp3 = self._container.format.name == "mp3"
            for packet in self._container.demux(self._track):
                if not (is_mp3 and _is_cut_short(packet)):
                    yield packet
        except av.FFmpegError as error:
            raise Undecodable(error.strerror) from None


def _is_cut_short(packet: Any) -> bool:
    """Whether a packet is the start of an MP3 frame, whose missing end FFmpeg would decode from zeros."""
    header = int.from_bytes(memoryview(packet)[:3]) if packet.size > 3 else 0
    if header & 0xFFE600 != 0xFFE200:
        return False
    version = header >> 11 & 3  # 3 is MPEG-1, 2 is MPEG-2, and 0 is MPEG-2.5
    kilobits = MP3_BIT_RATES[version == 3][header >> 4 & 15]
    return packet.size < (144_000 if version else 288_000) * kilobits // MP3_SAMPLE_RATES[header >> 2 & 3]


class _Sequential(soundfile.SoundFile):
    """soundfile seeks after each read of a seekable file, which trips on a wrong length."""

    def seekable(self) -> bool:
        return False


class _Window(io.RawIOBase):
    """A part of a file, as a file of its own."""

    def __init__(self, file: BinaryIO, part: Part) -> None:
        self._file, self._start, self._size, self._position = file, part.start, part.end - part.start, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = max(offset + (0, self._position, self._size)[whence], 0)
        return self._position

    def readinto(self, buffer: Any) -> int:
        self._file.seek(self._start + min(self._position, self._size))
        content = self._file.read(max(min(len(buffer), self._size - self._position), 0))
        buffer[: len(content)] = content
        self._position += len(content)
        return len(content)
