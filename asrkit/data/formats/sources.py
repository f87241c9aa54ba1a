"""From the paths that a user gives to utterances, whatever the format."""

import os.path
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from asrkit.audio.reading import AUDIO_SUFFIXES
from asrkit.data.formats.annotations import ANNOTATION_SUFFIXES, read_annotations
from asrkit.data.formats.folders import METADATA, read_folder
from asrkit.data.formats.kaldi import read_kaldi
from asrkit.data.formats.manifests import read_manifest
from asrkit.data.formats.records import Reading
from asrkit.data.utterance import Utterance
from asrkit.errors import UserError
from asrkit.files import plain_suffix, printable

MAX_TEXTS_FOR_ONE_SPAN = 2  # two transcribers may both be listed; more rows have lost their times


def read_sources(paths: Iterable[Path], faults: list[str], reading: Reading | None = None) -> list[Utterance]:
    """The utterances of one set, each with an id of its own. What cannot be read is added to `faults`."""
    reading = replace(reading or Reading(), faults=faults)
    utterances: list[Utterance] = []
    for path in dict.fromkeys(_manifest(path.absolute()) for path in paths):
        with reading.gathering(path):
            utterances += _with_times(path, _read(path, reading), reading)
    unique: dict[str, Utterance] = {}
    for utterance in _named(utterances):
        if (first := unique.setdefault(utterance.id, utterance)) is not utterance:
            files = f"{first.audio} and {utterance.audio}"
            faults.append(f"the id {utterance.id} is a duplicate, for {files}; rename or delete one")
    return list(unique.values())


def _manifest(path: Path) -> Path:
    """The Kaldi folder or Lhotse file to read, when the user names another part of the corpus."""
    if os.path.isdir(path) and not any((path / name).exists() for name in ("wav.scp", *METADATA)):  # noqa: PTH112
        for pattern in ("*cuts*.json*", "*supervisions*.json*"):
            if found := list(path.glob(pattern)):
                return found[0] if len(found) == 1 else path
    if path.name == "wav.scp":
        return path.parent
    supervisions = path.parent / path.name.replace("recordings", "supervisions")
    return supervisions if os.path.isfile(supervisions) else path  # noqa: PTH113


def _read(path: Path, reading: Reading) -> list[Utterance]:
    if path.is_dir():
        return (read_kaldi if (path / "wav.scp").exists() else read_folder)(path, reading)
    if path.suffix.lower() in AUDIO_SUFFIXES | {".xlsx", ".xls", ".ods", ".parquet", ".arrow", ".zip"}:
        raise UserError(f"{path}: not a manifest; give a CSV, TSV or JSON Lines file, or a folder")
    return (read_annotations if plain_suffix(path) in ANNOTATION_SUFFIXES else read_manifest)(path, reading)


def _with_times(path: Path, utterances: list[Utterance], reading: Reading) -> list[Utterance]:
    """Refuse many transcripts that all start where their recording does, or all run to its end."""
    uses, texts = Counter(utterance.audio for utterance in utterances), defaultdict(set)
    for u in utterances:
        if uses[u.audio] > 1:
            for edge in ["start"] * (not u.start) + ["end"] * (u.duration is None):
                texts[u.audio, u.channel, edge].add(u.text)
    counts = {
        audio: len(found) for (audio, *_), found in sorted(texts.items(), key=lambda item: len(item[1]))
    }
    for audio, count in counts.items():
        if count > MAX_TEXTS_FOR_ONE_SPAN:
            reading.faults.append(
                f"{path}: {count:,} rows with different text lack a start or an end in {audio}; add their"
                " times, or name those columns, as in data.columns='{start: From, end: Until}'"
            )
        elif count > 1:
            reading.warnings["two transcripts lack a start or an end in one recording"].append(audio)
    return utterances


def _named(utterances: list[Utterance]) -> Iterable[Utterance]:
    """Name an utterance after its file, with as much of its folder and span as tells it from the others."""
    uses = Counter(utterance.audio for utterance in utterances if not utterance.id)
    stems = {audio: audio.rpartition("/")[2].rsplit(".", 1)[0] for audio in uses}
    if len(set(stems.values())) < len(stems):
        folders = {audio: audio[: audio.rindex("/") + 1] for audio in stems}
        root = len(os.path.commonpath([f"/{folder}" for folder in {*folders.values()}]).rstrip("/")) + 1
        stems = {audio: folders[audio][root:] + stem for audio, stem in stems.items()}
    first_speakers: dict[str, str] = {}
    for id, audio, text, speaker, start, duration, channel in utterances:
        if not id:
            id = printable(stems[audio])
            if uses[audio] > 1:
                id += f"-{round(1000 * start):08d}" + ("" if channel is None else f"-{channel}")
                if first_speakers.setdefault(id, speaker) != speaker:  # two began at once
                    id += f"-{speaker}"
        yield Utterance(id, audio, text, speaker or id, start, duration, channel)
