"""Folders of recordings, with a transcript for each or with lists of ids and text."""

import re
import unicodedata
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import pairwise, product
from os.path import exists, normpath
from pathlib import Path

from asrkit.audio.reading import AUDIO_SUFFIXES, read_header, sort_files
from asrkit.data.formats.annotations import (
    ANNOTATION_SUFFIXES,
    LANGUAGE,
    MAX_BYTES,
    NoRecording,
    read_annotations,
)
from asrkit.data.formats.kaldi import read_kaldi
from asrkit.data.formats.lists import letters, speaker_of
from asrkit.data.formats.manifests import JSON_SUFFIXES, read_manifest
from asrkit.data.formats.paths import best_copy
from asrkit.data.formats.records import Reading, make_utterance
from asrkit.data.formats.splits import split_of, take_split
from asrkit.data.utterance import MAX_TRAINING_SECONDS, Utterance
from asrkit.errors import UserError
from asrkit.files import printable, read_lines

TABLE_SUFFIXES, TEXT_SUFFIXES = (".tsv", ".csv", ".table"), (".txt", ".lab")
# Of two transcripts for one recording, the one with the earlier suffix counts.
SUFFIXES = (*ANNOTATION_SUFFIXES, *TEXT_SUFFIXES, *TABLE_SUFFIXES)
EDITABLE = (".eaf", ".textgrid")  # either may be the one that was corrected
METADATA = ("metadata.csv", "metadata.tsv", "metadata.jsonl")
LIST_NAME = re.compile(
    r"((.*[._-])?(trans|transcripts?|transcriptions?|metadata)([._-](v?[\d.]+|train|dev|test|all))?"
    r"|line_index\w*|utt_spk_text|prompts|text)\.(txt|tsv|csv|jsonl)|text|prompts|txt\.done\.data",
    re.IGNORECASE,
)
# A line that shows a text file to be a table of times: Audacity's, ELAN's or Praat's.
TIMED = re.compile(
    r'^(?:(?:[^\t\n]*\t){0,2}\d[\d:.,]*\t\d[\d:.,]*\t|"?Begin Time - |(?:line\W)?tmin\W|start\tend\t)',
    re.MULTILINE,
)
COPY = re.compile(r"(?<=^[ps]\d{3}_\d{3})_mic\d$|(?<=^s5_\d{3})_mic\d$|\.WAV$")  # in VCTK and TIMIT
SPAN = re.compile(r"(\d{1,15}(?:\.\d+)?) +(\d{1,15}(?:\.\d+)?) +(.*)")

Found = dict[Path, list[Utterance]]  # by the file that they come from


def read_folder(folder: Path, reading: Reading) -> list[Utterance]:
    audio, others = sort_files(folder)
    copies, stems = defaultdict(list), {path.with_suffix("") for path in others}
    for path in audio:
        copies[path.parent, _name(path, stems)].append(path)
    recordings = {key: best_copy(paths) for key, paths in copies.items()}
    if metadata := next((folder / name for name in METADATA if (folder / name).exists()), None):
        found = {metadata: read_manifest(metadata, reading)}
    else:
        earlier = len(reading.faults)
        found = _read_transcripts(recordings, others, reading)
        if not found and not reading.faults[earlier:]:  # the text of a part of AISHELL is further up
            quietly = replace(reading, warnings=defaultdict(list))
            found = _read_transcripts(recordings, _texts_above(folder), quietly)
        if not found and not reading.faults[earlier:]:
            raise _nothing_found(folder, audio, others)

    used = {normpath(utterance.audio) for utterances in found.values() for utterance in utterances}
    for paths in copies.values():
        unused = [str(path) for path in paths if normpath(path) not in used]
        cause = (
            "without a transcript in this set" if len(unused) == len(paths) else "left out for another copy"
        )
        reading.warnings[f"recordings {cause}"] += unused
    return _own_split(folder, found, reading)


def _name(recording: Path, transcribed: set[Path]) -> str:
    """The name that its transcript has."""
    return _nfc(recording.stem if recording.with_suffix("") in transcribed else COPY.sub("", recording.stem))


def _nfc(name: str) -> str:
    return unicodedata.normalize("NFC", name)


def _read_transcripts(recordings: dict[tuple[Path, str], Path], files: list[Path], reading: Reading) -> Found:
    own = re.sub(r"^(?=[^\W_])", ".", (reading.data.transcript_suffix or "").lstrip("*").lower())
    if has_own := bool(own) and any(path.name.lower().endswith(own) for path in files):
        reading.met.add("data.transcript_suffix")
    pairs, spare = _pair(recordings, files, (own,) if has_own else SUFFIXES)
    found: Found = {}
    for recording, transcripts in pairs.items():
        with reading.gathering(transcripts[0]):
            chosen, utterances = _read_best(recording, transcripts, reading)
            found[chosen] = utterances
            reading.warnings["transcripts passed over for another; see data.transcript_suffix"] += [
                str(path) for path in transcripts if path != chosen
            ]
    covered = {normpath(recording) for recording in pairs}
    wanted = {normpath(recording) for recording in recordings.values()} - covered
    lists = [path for path in files if wanted and path not in found and LIST_NAME.fullmatch(path.name)]
    found |= _read_lists(lists, wanted, covered, reading)
    for path in sorted({*spare} - found.keys() - {*lists}):
        with reading.gathering(path):
            if path.suffix.lower() in (".eaf", ".stm"):  # they name their recordings
                with suppress(NoRecording):
                    found[path] = read_annotations(path, reading)
            if path not in found:
                reading.warnings["text files without a recording"].append(str(path))
    return found


def _pair(
    recordings: dict[tuple[Path, str], Path], files: list[Path], suffixes: tuple[str, ...]
) -> tuple[dict[Path, list[Path]], list[Path]]:
    """Each recording's transcripts, from beside it or else from a folder of text; and those left over."""
    beside, apart, spare = defaultdict(list), defaultdict(list), []
    with_audio = {folder for folder, _ in recordings}
    files = sorted(files, key=lambda path: len(path.name))  # a.txt before a.wav.txt
    for suffix in suffixes:
        for path in (path for path in files if path.name.lower().endswith(suffix)):
            name = shortened = _nfc(path.name[: -len(suffix)])
            if suffix in (".srt", ".vtt"):
                shortened = LANGUAGE.sub("", name)
            if Path(shortened).suffix.lower() in AUDIO_SUFFIXES:
                shortened = Path(shortened).stem
            if recording := recordings.get((path.parent, name)) or recordings.get((path.parent, shortened)):
                beside[recording].append(path)
                continue
            spare.append(path)
            if path.parent not in with_audio:
                for key in product((path.parent.name, None), {name, shortened}):
                    apart[key].append(path)
    uses = Counter(name for _, name in recordings)
    for (folder, name), recording in recordings.items():
        paths = apart.get((folder.name, name)) or (apart.get((None, name)) if uses[name] == 1 else None)
        if paths and recording not in beside:
            beside[recording] = paths
    paired = {path for paths in beside.values() for path in paths}
    return dict(sorted(beside.items())), [path for path in spare if path not in paired]


def _read_best(recording: Path, transcripts: list[Path], reading: Reading) -> tuple[Path, list[Utterance]]:
    """Times win over plain text, unless the recording is short enough to need none and they are not ours."""
    best = transcripts[0]
    plain = next((path for path in transcripts if path.suffix.lower() in TEXT_SUFFIXES), best)
    if plain != best and read_header(recording)[1] <= MAX_TRAINING_SECONDS and not _is_ours(best):
        best = plain
    utterances = _read_transcript(recording, best, reading)
    aside = replace(reading, faults=[], notes=defaultdict(list), warnings=defaultdict(list))
    kinds = EDITABLE if best.suffix.lower() in EDITABLE else (best.suffix.lower(),)
    for rival in transcripts:
        if rival == best or rival.suffix.lower() not in kinds or rival.stem == recording.name:
            continue
        if [u.text for u in _read_transcript(recording, rival, aside)] != [u.text for u in utterances]:
            raise UserError(f"{best} and {rival} differ; remove one, or choose with data.transcript_suffix")
    return best, utterances


def _is_ours(path: Path) -> bool:
    content = path.read_bytes() if path.stat().st_size < MAX_BYTES else b""
    return b'"utterances"' in content.replace(b"\0", b"")  # in UTF-8 or UTF-16


def _read_transcript(recording: Path, path: Path, reading: Reading) -> list[Utterance]:
    if path.suffix.lower() in ANNOTATION_SUFFIXES:
        return read_annotations(path, reading, recording)
    content = "".join(read_lines(path)).strip(" \n")
    if path.suffix.lower() in TABLE_SUFFIXES or TIMED.search(content):
        return read_manifest(path, reading, recording)
    speaker = "" if path.parent == recording.parent else speaker_of(str(recording))
    spans = [SPAN.fullmatch(line.strip()) for line in content.split("\n") if line.strip()]
    if len(spans) == 1 and spans[0] and _is_whole(recording, spans[0]):
        content, speaker = spans[0][3], recording.parent.name
    elif _are_times(spans):
        raise UserError(f"{path}: holds times in an unknown unit; write seconds, with a tab after each")
    words = content.split()
    if words[1:] and words[0] == recording.stem and not words[0].isalpha() and not words[0].isdecimal():
        del words[0]  # its own id
    try:
        return [make_utterance(str(recording), " ".join(words), speaker=printable(speaker))]
    except UserError as error:
        raise UserError(f"{path}: {error}") from None


def _are_times(spans: list[re.Match[str] | None]) -> bool:
    """Whether the lines begin with rising pairs of numbers, as HTK's and WaveSurfer's labels do."""
    numbers = [number for span in spans if span for number in span.group(1, 2)]
    is_rising = all(float(a) <= float(b) for a, b in pairwise(numbers))
    return all(spans) and is_rising and (len(spans) > 1 or "".join(numbers).count(".") == 2)


def _is_whole(recording: Path, span: re.Match[str]) -> bool:
    """Whether a line begins as TIMIT's do, with the recording's first and last sample."""
    if not (span[1] == "0" and span[2].isdecimal() and len(span[2]) > 3):
        return False
    rate, seconds = read_header(recording)
    return any(abs(int(span[2]) - each * seconds) < each * (0.1 * seconds + 0.2) for each in (rate, 16000))


def _read_lists(lists: list[Path], wanted: set[str], covered: set[str], reading: Reading) -> Found:
    found: Found = {}
    first: dict[str, tuple[Path, str]] = {}
    for path in lists:
        with reading.gathering(path):
            is_kaldi = path.name == "text" and (path.parent / "wav.scp").exists()
            listed = read_kaldi(path.parent, reading) if is_kaldi else read_manifest(path, reading)
            found[path] = []
            for utterance in listed:
                source, text = first.setdefault(utterance.audio, (path, utterance.text))
                if source != path and utterance.duration is None and letters(text) != letters(utterance.text):
                    raise UserError(f"{source} and {path} differ on {utterance.audio}; name the one to read")
                if (audio := normpath(utterance.audio)) in wanted or (is_kaldi and audio not in covered):
                    found[path] += [utterance] * (source == path)
                elif not exists(utterance.audio):  # noqa: PTH110
                    reading.warnings["listed transcripts without a recording"].append(
                        utterance.audio.rpartition("/")[2]
                    )
    return found


def _texts_above(folder: Path) -> list[Path]:
    near = [parent / name for parent in folder.parents[:3] for name in ("transcript", "txt")]
    return [path for place in near if place.is_dir() for path in sort_files(place)[1]]


def _own_split(folder: Path, found: Found, reading: Reading) -> list[Utterance]:
    """A corpus that has train, dev and test folders gives each set its own."""
    utterances, splits, is_home_made = [], [], True

    @cache
    def split_in(place: str) -> str | None:
        inner = place.removeprefix(str(folder)) if place.startswith(f"{folder}/") else ""
        return next(filter(None, map(split_of, inner.split("/"))), None)

    for source, listed in found.items():
        splits += [split_in(str(source.parent)) or split_in(u.audio.rpartition("/")[0]) for u in listed]
        is_home_made &= source.suffix.lower() in TEXT_SUFFIXES and [u.speaker for u in listed] == [""]
        utterances += listed
    if "train" not in splits or not {"dev", "test"} & {*splits}:
        return utterances
    if not is_home_made:
        return take_split(folder, utterances, splits, reading)
    cause = "its train, dev and test folders are all read; to keep them apart, name one"
    reading.warnings[cause].append(str(folder))
    return utterances


def _nothing_found(folder: Path, audio: list[Path], others: list[Path]) -> UserError:
    stems = {path.with_suffix("") for path in audio}
    cuts = ((path, dot.start()) for path in others for dot in re.finditer(r"[._-]", path.name))
    suffixes = Counter(path.name[cut:] for path, cut in cuts if path.parent / path.name[:cut] in stems)
    manifests = [
        p.name
        for p in others
        if p.parent == folder and {*TABLE_SUFFIXES, *JSON_SUFFIXES, ".txt"} & {*p.suffixes}
    ]
    if suffixes:
        cure = f"set data.transcript_suffix to one of {', '.join(sorted(dict(suffixes.most_common(10))))}"
    elif manifests:
        cure = f"name one of its manifests ({', '.join(manifests[:10])})"
    else:
        cure = "put a .txt, .eaf, .TextGrid or .srt file beside each, or add a metadata.csv"
    return UserError(f"{folder}: no recordings with transcripts; {cure}")
