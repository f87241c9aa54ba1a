"""What a file's bytes say: whether it is audio, where joined files meet, and which library reads each."""

import os
import re
import shlex
import struct
from itertools import pairwise
from pathlib import Path
from typing import BinaryIO, Literal, NamedTuple

from asrkit.errors import UserError

HEAD_BYTES = 1024
SIGNATURES = re.compile(
    rb"(RIFF|RIFX|RF64)....(WAVE|AVI )|riff.\x91|FORM....AIF|fLaC|OggS|NIST_1A|caff\0|\.snd\0|ID3[\2-\4]"
    rb"|#!AMR|\x1a\x45\xdf\xa3|\x30\x26\xb2\x75|....ftyp(?!hei|mif1|avif|crx)|\xff[\xe2\xe3\xf1-\xf3\xf9-\xfb]",
    re.DOTALL,
)
UNCOMPRESSED = re.compile(
    rb"(RIFX|RF64)....WAVE|riff.\x91|FORM....AIF|NIST_1A|\.snd|dns\.|caff.{24}(lpcm|alac|ulaw|alaw)",
    re.DOTALL,
)
# PCM, two kinds of ADPCM, float, A-law, mu-law, GSM, G.721, and the tag of an extended header.
SNDFILE_WAV_CODECS = {0x1, 0x2, 0x11, 0x3, 0x6, 0x7, 0x31, 0x40, 0xFFFE}
OGG_START = b"OggS\0\2" + bytes(8)  # the first page of a stream
FLAC_START = b"fLaC\0\0\0\x22"
XING_SIZE = re.compile(rb"\xff.{12,37}?(?:Xing|Info)\0\0\0[\x03\x07\x0b\x0f].{4}(.{4})", re.DOTALL)
MAX_CHUNKS = 1000  # before a WAV file's samples
MAX_PARTS = 100_000
MAX_PADDING = 4096  # bytes after a WAV file's samples that are not taken for more of them
SEARCH_BYTES = 1 << 20


class Part(NamedTuple):
    """The bytes of one recording. A file has several if recordings were joined with `cat`, or chained."""

    start: int
    end: int
    library: Literal["sndfile", "ffmpeg"]
    seeks_exactly: bool = False


def find_parts(file: BinaryIO) -> list[Part]:
    """By the file's content, whatever its name says."""
    if not (size := os.fstat(file.fileno()).st_size):
        raise UserError("an empty file; copy it again or leave it out")
    start = _after_tag(file, 0)
    head = _read(file, start, HEAD_BYTES)
    if head.startswith(b"NIST_1A") and re.search(rb"embedded-(shorten|wavpack|shortpack)", head):
        path = Path(file.name)
        command = shlex.join(["sph2pipe", "-f", "wav", str(path), f"{path.with_suffix('')}-converted.wav"])
        raise UserError(f"compressed SPHERE; convert it: {command}")
    if head[:4] == b"OggS":
        return _ogg_parts(file, start, size)
    if head[:4] == b"fLaC":
        starts = [0, *_search(file, FLAC_START, start + 1)]
        has_length = int.from_bytes(head[21:26]) % 2**36  # an encoder that writes to a pipe gives none
        return [
            Part(a, b, "sndfile" if has_length else "ffmpeg", bool(has_length))
            for a, b in pairwise([*starts, size])
        ]
    if head[:4] == b"RIFF" and head[8:12] == b"WAVE":
        parts = [_wav_part(file, start, size)]
        while parts[-1].end < size:
            parts.append(_wav_part(file, parts[-1].end, size))
            _check_count(parts)
        return parts
    return [Part(0, size, "sndfile", True)] if UNCOMPRESSED.match(head) else _ffmpeg_parts(file, size)


def _after_tag(file: BinaryIO, place: int) -> int:
    """Some programs put an ID3 tag before any format."""
    tag = _read(file, place, 10)
    return (
        place + 10 + sum(byte << 7 * i for i, byte in enumerate(tag[:5:-1])) if tag[:3] == b"ID3" else place
    )


def _ffmpeg_parts(file: BinaryIO, size: int) -> list[Part]:
    """An MP3 that states its size is given to FFmpeg alone, which only then removes the encoder's padding."""
    parts: list[Part] = []
    start = 0
    while stated := XING_SIZE.match(_read(file, first := _after_tag(file, start), HEAD_BYTES)):
        end = first + max(int.from_bytes(stated[1]), stated.end())
        skipped = 128 if _read(file, end, 3) == b"TAG" else 0
        if size - end < SEARCH_BYTES and not any(_read(file, end + skipped, SEARCH_BYTES)):
            return [*parts, Part(start, min(end, size), "ffmpeg")]
        if not XING_SIZE.match(_read(file, _after_tag(file, end + skipped), HEAD_BYTES)):
            break
        parts.append(Part(start, end, "ffmpeg"))
        _check_count(parts)
        start = end + skipped
    return [*parts, Part(start, size, "ffmpeg")]


def _ogg_parts(file: BinaryIO, start: int, size: int) -> list[Part]:
    """The links of a chain. Streams that play together, as a video's do, have their first pages in a row."""
    links: list[Part] = []
    page_end = None
    for place in [start, *_search(file, OGG_START, start + 1)]:
        page = _read(file, place, HEAD_BYTES).ljust(27)
        body = 27 + page[26]
        if place == page_end:
            links[-1] = links[-1]._replace(library="ffmpeg")
        else:
            known = page[body:].startswith((b"OpusHead", b"\1vorbis"))
            links[-1:] = [
                *(link._replace(end=place) for link in links[-1:]),
                Part(place, size, "sndfile" if known else "ffmpeg"),
            ]
        page_end = place + body + sum(page[27:body])
    return links


def _wav_part(file: BinaryIO, start: int, size: int) -> Part:
    """libsndfile trusts the length in the header, which is too small if the file was never closed."""
    place, codec = start + 12, None
    for _ in range(MAX_CHUNKS):
        name, length, tag = struct.unpack("<4sIH", _read(file, place, 10).ljust(10))
        codec = tag if name == b"fmt " else codec
        place += 8 + length + length % 2
        if name == b"data" or place >= size:
            break
    library: Literal["sndfile", "ffmpeg"] = "sndfile" if codec in SNDFILE_WAV_CODECS else "ffmpeg"
    end = size
    if name == b"data" and place < size:
        following = start + 8 + int.from_bytes(_read(file, start + 4, 4), "little")
        if following >= place - 1 and re.match(rb"(?s)RIFF....WAVE", _read(file, following, 12)):
            end = following
        elif size - place > (MAX_PADDING if length else 0) and _is_sound(file, place, size):
            library = "ffmpeg"
    return Part(start, end, library, library == "sndfile" and codec not in (0x31, 0x40))


def _is_sound(file: BinaryIO, place: int, size: int) -> bool:
    """Whether the rest of a WAV file is neither a chunk, nor a tag, nor zeros."""
    rest = _read(file, place - 1, MAX_PADDING)  # a byte early, as not every writer pads its chunks
    chunk = re.match(rb"(?s).?(?:ID3[\2-\4]|APETAGEX|[A-Za-z_][\w ]{3}(?=(...[\0-\x0f])))", rest)
    if chunk and int.from_bytes(chunk[1] or b"", "little") <= size - place:
        return False
    return any(rest[1:]) or any(_read(file, max((place + size) // 2, place), SEARCH_BYTES))


def _search(file: BinaryIO, signature: bytes, start: int) -> list[int]:
    places: list[int] = []
    while len(block := _read(file, start, SEARCH_BYTES + len(signature) - 1)) >= len(signature):
        places += [start + match.start() for match in re.finditer(re.escape(signature), block)]
        _check_count(places)
        start += SEARCH_BYTES
    return places


def _check_count(parts: list) -> None:
    if len(parts) > MAX_PARTS:
        raise UserError(f"more than {MAX_PARTS:,} recordings in one file; split it")


def _read(file: BinaryIO, place: int, count: int) -> bytes:
    file.seek(place)
    return file.read(count)
