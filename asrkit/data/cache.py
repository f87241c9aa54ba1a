"""The feature cache: a file for each utterance, named after its audio's content and the settings.

A file appears whole or not at all, and any process would write the same bytes, so there are no locks.
"""

import hashlib
import json
import logging
import struct
import time
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch

from asrkit.audio.fbank import Fbank
from asrkit.audio.reading import Span, channel_fault, read_spans
from asrkit.audio.silence import trim_silence
from asrkit.audio.sound import open_sound
from asrkit.config import FeatureConfig
from asrkit.data.utterance import Utterance
from asrkit.errors import UserError
from asrkit.files import atomic, cache_dir, content_digest, write_text

log = logging.getLogger(__name__)
Item = TypeVar("Item")
Result = TypeVar("Result")

FORMAT_VERSION = 3  # raise it with any change to the files, or to what read_audio or Fbank computes
Header = tuple[int, int, bytes, bool]  # samples, frames, the samples' digest, whether the channels differ
HEADER = struct.Struct("<Iqq16s?")  # a CRC of the rest, and a Header; the features follow
MAX_SECONDS = 600
END_TOLERANCE = 0.5  # seconds by which a segment may overshoot its recording, as in Kaldi
ROUNDING = 0.0101  # a segment that ends this near its recording's end runs to the end
CLOCK_TICK_NS = 2 * 10**9  # of the coarsest file system


class Recording(NamedTuple):
    digest: str  # of the file's bytes
    sample_rate: int
    seconds: float  # as the header claims
    channels: int


class Entry(NamedTuple):
    file: str
    frames: int
    recording: str  # the digest of the audio file
    sound: bytes  # the digest of the samples, which is the same in any lossless format; empty for silence
    channels_differ: bool = False  # whether channels with different speech were mixed
    untrimmed: int = 0  # its frames with all of its silence


@dataclass(frozen=True)
class SpeechSet:
    """Utterances, with normalised text and true durations, and their features on disk."""

    utterances: list[Utterance]
    entries: list[Entry]
    bins: int
    dtype: str

    def __len__(self) -> int:
        return len(self.utterances)

    def features(self, index: int) -> np.ndarray:
        """(T, bins)"""
        return np.fromfile(self.entries[index].file, self.dtype, offset=HEADER.size).reshape(-1, self.bins)

    def select(self, indices: Sequence[int]) -> "SpeechSet":
        utterances, entries = [self.utterances[i] for i in indices], [self.entries[i] for i in indices]
        return SpeechSet(utterances, entries, self.bins, self.dtype)

    def records(self) -> list[dict[str, Any]]:
        """What a run keeps of its training set, to know these utterances again without their files."""
        return [
            u._asdict() | {"audio": entry.recording, "frames": entry.frames, "sound": entry.sound.hex()}
            for u, entry in zip(self.utterances, self.entries, strict=True)
        ]

    @classmethod
    def from_records(cls, records: list[dict[str, Any]]) -> "SpeechSet":
        """A set without features."""
        utterances = [Utterance(*(record[name] for name in Utterance._fields)) for record in records]
        entries = [Entry("", each["frames"], each["audio"], bytes.fromhex(each["sound"])) for each in records]
        return cls(utterances, entries, 0, "")

    @cached_property
    def texts(self) -> list[str]:
        return [utterance.text for utterance in self.utterances]

    @cached_property
    def frames(self) -> np.ndarray:
        return np.array([entry.frames for entry in self.entries], np.int64)

    @cached_property
    def seconds(self) -> np.ndarray:
        return np.array([utterance.duration for utterance in self.utterances], np.float64)

    @cached_property
    def fingerprint(self) -> str:
        """Changes with the ids, texts and audio, but not with where the files are."""
        return _digest(
            (u.id, u.text, entry.recording, round(u.start, 3), entry.untrimmed, u.channel)
            for u, entry in zip(self.utterances, self.entries, strict=True)
        )


def scan_recordings(utterances: Iterable[Utterance]) -> dict[str, Recording | UserError]:
    """Each file's digest and header, or its fault. They are read again only if some file has been touched."""
    paths = sorted({utterance.audio for utterance in utterances})
    started, stamps = time.time_ns(), [_stamp(path) for path in paths]
    index = _folder() / "recordings" / f"{_digest(zip(paths, stamps, strict=True))}.json"
    with suppress(FileNotFoundError, json.JSONDecodeError):
        return {
            path: Recording(*row) for path, row in zip(paths, json.loads(index.read_bytes()), strict=True)
        }
    recordings = _map(_scan, paths, "reading recordings")
    # A file written just now could change again without a change of its times.
    settled = all(stamp and stamp[-1] < started - CLOCK_TICK_NS for stamp in stamps)
    if settled and all(isinstance(recording, Recording) for recording in recordings):
        write_text(index, json.dumps(recordings))
    return dict(zip(paths, recordings, strict=True))


def build_sets(
    sets: dict[str, list[Utterance]], recordings: Mapping[str, Recording | UserError], features: FeatureConfig
) -> dict[str, tuple[SpeechSet, list[str]]]:
    """Compute the features that the cache lacks, decoding each recording once.

    Returns each set's usable utterances, and the others' faults.
    """
    sample_rate, bins, root = features.sample_rate, features.bins, _folder()
    assert sample_rate
    fbank = Fbank(sample_rate, bins)
    # Half precision halves the largest set; the others get exactly what transcribing computes.
    dtypes = {name: "float16" if name == "train" else "float32" for name in sets}
    wanted: dict[str, list[tuple[Utterance, str, bool]]] = defaultdict(list)
    for name, utterances in sets.items():
        trim = features.silence == "trim" if name == "train" else features.silence != "keep"
        for utterance in utterances:
            wanted[utterance.audio].append((utterance, dtypes[name], trim))

    def load(audio: str) -> list[tuple[Utterance, Entry] | UserError]:
        if isinstance(recording := recordings[audio], UserError):
            raise UserError(str(recording))
        results: list = []
        missing = []
        for utterance, dtype, trim in wanted[audio]:
            duration = _duration_to_read(utterance, recording.seconds)
            key = _digest([(recording.digest, float(utterance.start), duration, utterance.channel)])
            file = root / f"{sample_rate}-{bins}-{dtype}{'-trimmed' * trim}/{key[:2]}/{key[2:]}"
            if header := _read_header(file):
                results.append(_entry(utterance, file, recording, header, fbank))
            elif fault := channel_fault(utterance.channel, recording.channels):
                results.append(UserError(f"{audio}: {fault}"))
            else:
                missing.append((len(results), duration, file))
                results.append(None)
        spans = [
            Span((u := wanted[audio][place][0]).start, duration or MAX_SECONDS + 1, u.channel)
            for place, duration, _ in missing
        ]
        for number, samples, channels_differ in read_spans(audio, sample_rate, spans) if spans else ():
            place, duration, file = missing[number]
            utterance, dtype, trim = wanted[audio][place]
            if fault := _length_fault(utterance, len(samples) / sample_rate, duration):
                results[place] = UserError(f"{audio}: {fault}")
                continue
            heard = trim_silence(samples, sample_rate).samples if trim else samples
            if dtype == dtypes.get("train") and not len(heard):  # its transcript says that there is speech
                heard = samples
            header = _write(
                file, samples, fbank(torch.from_numpy(heard)).numpy().astype(dtype), channels_differ
            )
            results[place] = _entry(utterance, file, recording, header, fbank)
        return results[::-1]  # to be popped in order

    loaded = dict(zip(wanted, _map(load, list(wanted), "computing features"), strict=True))
    built = {}
    for name, utterances in sets.items():
        results = [r if isinstance(r := loaded[u.audio], UserError) else r.pop() for u in utterances]
        faults = [
            f"{u.id}: {r}" for u, r in zip(utterances, results, strict=True) if isinstance(r, UserError)
        ]
        usable = [result for result in results if not isinstance(result, UserError)]
        built[name] = (
            SpeechSet([pair[0] for pair in usable], [pair[1] for pair in usable], bins, dtypes[name]),
            faults,
        )
    return built


def _entry(
    utterance: Utterance, file: Path, recording: Recording, header: Header, fbank: Fbank
) -> tuple[Utterance, Entry]:
    count, frames, sound, channels_differ = header
    entry = Entry(
        str(file), frames, recording.digest, sound if any(sound) else b"", channels_differ, fbank.count(count)
    )
    return utterance._replace(duration=count / fbank.sample_rate), entry


def _duration_to_read(utterance: Utterance, recorded: float) -> float | None:
    """None for the rest of the recording, so that a rounded duration gives the same features as none."""
    if utterance.duration is None:
        return None
    overshoot = utterance.start + utterance.duration - recorded
    return None if -ROUNDING < overshoot <= END_TOLERANCE else min(utterance.duration, MAX_SECONDS + 1)


def _length_fault(utterance: Utterance, seconds: float, expected: float | None) -> str | None:
    if seconds > MAX_SECONDS:
        return f"longer than {MAX_SECONDS} s; cut it into segments, as `asrkit align` does"
    if not seconds and not utterance.start:
        return "holds no samples; record it again or leave it out"
    if not seconds or (expected and expected - seconds > END_TOLERANCE):
        span = f"{utterance.start:g} s" + (f" for {utterance.duration:g} s" if utterance.duration else "")
        cure = "correct its times"
        if (utterance.duration or 0) > 100:
            cure += ", or name their unit, as in data.columns='{start_ms: start, end_ms: end}'"
        elif not seconds:
            cure += ", or if the file is already cut, set data.columns='{start: null, end: null}'"
        return f"the segment from {span} runs past the end; {cure}"
    return None


def _read_header(file: Path) -> Header | None:
    """None if the file is missing or damaged."""
    with suppress(FileNotFoundError, struct.error):
        content = memoryview(file.read_bytes())
        checksum, count, frames, sound, channels_differ = HEADER.unpack_from(content)
        if count and checksum == zlib.crc32(content[4:]):
            return count, frames, sound, channels_differ
    return None


def _write(file: Path, samples: np.ndarray, features: np.ndarray, channels_differ: bool) -> Header:
    sound = hashlib.sha256(samples.data).digest()[:16] if samples.any() else b""
    header = len(samples), len(features), sound, channels_differ
    with atomic(file) as partial:
        content = HEADER.pack(0, *header)[4:] + features.tobytes()
        partial.write_bytes(zlib.crc32(content).to_bytes(4, "little") + content)
    return header


def _scan(path: str) -> Recording:
    with open_sound(path) as sound:
        return Recording(content_digest(Path(path))[:32], sound.rate, sound.seconds(), sound.channels)


def _stamp(path: str) -> tuple[int, ...]:
    """What any change to a file changes. Unlike the time of modification, the last cannot be set back."""
    try:
        status = Path(path).stat()
    except OSError:
        return ()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _map(function: Callable[[Item], Result], items: list[Item], activity: str) -> list[Result | UserError]:
    """Each item's result or fault, on all of torch's cores. Decoding, hashing and torch release the GIL."""

    def attempt(item: Item) -> Result | UserError:
        try:
            return function(item)
        except UserError as error:
            return UserError(str(error))  # without the traceback, which holds the samples

    results: list[Result | UserError] = []
    threads, reported = torch.get_num_threads(), time.monotonic()
    torch.set_num_threads(1)
    try:
        with ThreadPool(threads) as pool:
            for result in pool.imap(attempt, items, chunksize=min(len(items) // (16 * threads) + 1, 16)):
                results.append(result)
                if time.monotonic() > reported + 15:
                    reported = time.monotonic()
                    log.info("%s: %d of %d", activity, len(results), len(items))
    finally:
        torch.set_num_threads(threads)
    return results


def _digest(rows: Iterable[tuple]) -> str:
    digest = hashlib.sha256()
    for row in rows:
        digest.update(ascii(row).encode())
    return digest.hexdigest()[:32]


def _folder() -> Path:
    return cache_dir().absolute() / f"features-v{FORMAT_VERSION}"
