"""From the paths that a user gives to utterances, whatever the format."""

import os.path
from collections import Counter
from collections.abc import Iterable
from itertools import chain
from pathlib import Path

from asrkit.audio.reading import AUDIO_SUFFIXES, find_audio
from asrkit.data.formats.kaldi import read_kaldi
from asrkit.data.formats.lhotse import is_lhotse, read_lhotse
from asrkit.data.formats.manifests import read_objects, read_table
from asrkit.data.formats.records import make_utterance, read_json
from asrkit.data.utterance import Utterance
from asrkit.errors import UserError
from asrkit.files import read_lines

JSON_SUFFIXES = {".json", ".jsonl", ".ndjson"}
TRANSCRIPT_SUFFIXES = (".txt", ".lab", ".TXT", ".LAB")


def read_sources(paths: Iterable[Path], faults: list[str]) -> list[Utterance]:
    """The utterances of one set, each with an id of its own. What cannot be read is added to `faults`."""
    utterances: list[Utterance] = []
    for path in dict.fromkeys(_manifest(path.absolute()) for path in paths):
        try:
            utterances += _read(path, faults)
        except UserError as error:
            faults.append(str(error))
        except OSError as error:
            faults.append(f"{error.filename or path}: {error.strerror}; correct the path")
    unique: dict[str, Utterance] = {}
    for utterance in _named(utterances):
        if (first := unique.setdefault(utterance.id, utterance)) is not utterance:
            files = f"{first.audio} and {utterance.audio}"
            faults.append(f"the id {utterance.id} is a duplicate, for {files}; rename or delete one")
    return list(unique.values())


def _manifest(path: Path) -> Path:
    """The file or folder to read, when the user names its folder or another part of it."""
    if path.is_dir() and not (path / "wav.scp").exists():
        for pattern in (
            "metadata.csv",
            "metadata.tsv",
            "metadata.jsonl",
            "*cuts*.json*",
            "*supervisions*.json*",
        ):
            if found := list(path.glob(pattern)):
                return found[0] if len(found) == 1 else path
    if path.name == "wav.scp":
        return path.parent
    supervisions = path.parent / path.name.replace("recordings", "supervisions")
    return supervisions if supervisions.is_file() else path


def _read(path: Path, faults: list[str]) -> list[Utterance]:
    if path.is_dir():
        return read_kaldi(path, faults) if (path / "wav.scp").exists() else _read_folder(path, faults)
    if path.suffix.lower() in AUDIO_SUFFIXES | {".xlsx", ".xls", ".ods", ".parquet", ".zip"}:
        raise UserError(f"{path}: not a manifest; give a CSV, TSV or JSON Lines file, or a folder")
    if Path(path.name.lower().removesuffix(".gz")).suffix not in JSON_SUFFIXES:
        return read_table(path, faults)
    records = read_json(path, faults)
    if (first := next(records, None)) is None:
        return []
    return (read_lhotse if is_lhotse(first[1]) else read_objects)(path, chain([first], records), faults)


def _read_folder(folder: Path, faults: list[str]) -> list[Utterance]:
    """Recordings with a transcript beside each."""
    transcripts = {
        audio: next(filter(Path.is_file, map(audio.with_suffix, TRANSCRIPT_SUFFIXES)), None)
        for audio in find_audio(folder)
    }
    if not any(transcripts.values()):
        names = sorted(p.name for p in folder.iterdir() if {".csv", ".tsv", *JSON_SUFFIXES} & {*p.suffixes})
        cure = (
            f"name one of its manifests ({', '.join(names[:10])})" if names else "add them, or a metadata.csv"
        )
        raise UserError(f"{folder}: no recordings with a .txt or .lab transcript beside them; {cure}")
    utterances = []
    for audio, transcript in transcripts.items():
        try:
            if transcript is None:
                raise UserError(f"{audio}: no transcript; write {audio.stem}.txt beside it, or move it away")
            utterances.append(
                make_utterance("", str(audio), " ".join("".join(read_lines(transcript)).split()))
            )
        except (UserError, OSError) as error:
            faults.append(str(error))
    return utterances


def _named(utterances: list[Utterance]) -> Iterable[Utterance]:
    """Name an utterance after its file, with as much of its folder and span as tells it from the others."""
    uses = Counter(utterance.audio for utterance in utterances if not utterance.id)
    stems = {audio: audio.rpartition("/")[2].rsplit(".", 1)[0] for audio in uses}
    if len(set(stems.values())) < len(stems):
        folders = {audio: audio[: audio.rindex("/") + 1] for audio in stems}
        root = len(os.path.commonpath(list({*folders.values()})).rstrip("/")) + 1
        stems = {audio: folders[audio][root:] + stem for audio, stem in stems.items()}
    for id, audio, text, speaker, start, duration, channel in utterances:
        if not id:
            id = stems[audio]
            if uses[audio] > 1:
                id += f"-{round(1000 * start):08d}" + ("" if channel is None else f"-{channel}")
        yield Utterance(id, audio, text, speaker or id, start, duration, channel)
