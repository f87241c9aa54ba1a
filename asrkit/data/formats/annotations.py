"""Files that give the times and text of a recording: ELAN, Praat, subtitles and STM."""

import codecs
import html
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote

from asrkit.audio.sound import open_sound
from asrkit.data.formats.paths import Finder, fold
from asrkit.data.formats.records import Reading, convert_each, parse_seconds
from asrkit.data.formats.tiers import Segment, Tier, speech_in
from asrkit.data.utterance import Utterance
from asrkit.errors import UserError
from asrkit.files import plain_suffix, read_lines

ANNOTATION_SUFFIXES = (".eaf", ".textgrid", ".stm", ".srt", ".vtt")
MAX_BYTES = 200 << 20  # of a file that a library reads whole
LANGUAGE = re.compile(r"\.[a-z]{2,3}([-_][A-Za-z]{2,4})?$")  # as in talk.en-GB.srt
MAX_DEPTH = 50  # of ELAN's tiers that depend on tiers
MIN_CUE_SECONDS = 0.05  # rolling captions have shorter ones, which repeat a line
VOICE = re.compile(r"<v(?:\.[^\s>]*)? ([^<>]{1,80})>")
SPEAKER_LABEL = re.compile(r"\[?([^:\[\]\n]{1,40})\]?: ")
STM_CHANNELS = {"A": 0, "1": 0, "B": 1, "2": 1}
STM_MARKS = re.compile(r"^<[^<>\s]*>|(?<=\w)\(\d\)")  # the labels, and TED-LIUM's pronunciations: the(2)
STM_ALTERNATIVES = re.compile(r"\{(?P<first>[^{}/]*)/[^{}]*\}")


def read_annotations(path: Path, reading: Reading, recording: Path | None = None) -> list[Utterance]:
    """`recording` is the one that the file lies beside."""
    suffix, finder = plain_suffix(path), Finder(path, reading)
    if path.stat().st_size > MAX_BYTES:
        raise UserError(f"{path}: larger than {MAX_BYTES >> 20} MB; split it")
    if suffix == ".stm":
        return _read_stm(finder, recording)
    if suffix == ".eaf":
        return _read_eaf(finder, recording)
    tiers = _textgrid_tiers(path) if suffix == ".textgrid" else [Tier("", _cues(path, suffix[1:]))]
    return speech_in(path, tiers, find_recording(finder, recording), reading)


def find_recording(finder: Finder, beside: Path | None, *links: str) -> str:
    """The recording with the file's name beside it, or one that it links to, or one of its name nearby."""
    stem = finder.manifest.name[: finder.manifest.name.lower().rfind(plain_suffix(finder.manifest))]
    if beside := beside or finder.beside(stem) or finder.beside(LANGUAGE.sub("", stem)):
        return str(beside)
    for name in (*links, stem, LANGUAGE.sub("", stem)):
        if (found := finder.find([name]).get(name)) and found != str(finder.manifest):
            return found
    raise NoRecording(
        f"{finder.manifest}: its recording is not beside it; put it there as {stem}.wav, or in another format"
    )


class NoRecording(UserError):
    """In a folder, such a file is only left out."""


@contextmanager
def _parsing(path: Path, program: str) -> Iterator[None]:
    """The libraries raise whatever they trip over."""
    try:
        yield
    except (UserError, OSError):
        raise
    except Exception as error:
        cause = error.__context__ or error
        raise UserError(
            f"{path}: not as {program} writes it ({cause!s:.100}); open it there and save it again"
        ) from None


def _read_eaf(finder: Finder, recording: Path | None) -> list[Utterance]:
    from pympi import Eaf

    with _parsing(finder.manifest, "ELAN"):
        eaf = Eaf(str(finder.manifest), suppress_version_warning=True)
        media = sorted(eaf.media_descriptors, key=lambda each: "audio" not in each.get("MIME_TYPE", ""))
        links = {
            each[key]: int(each.get("TIME_ORIGIN", 0))
            for each in media
            for key in ("RELATIVE_MEDIA_URL", "MEDIA_URL")
            if each.get(key)
        }
        paths = [re.sub(r"^file:/*(?=\.)", "", link) for link in links]  # some escape spaces, and some do not
        audio = find_recording(finder, recording, *paths, *map(unquote, paths))
        # A medium that was synchronised with others begins this many milliseconds before the annotations.
        names = {fold(PurePosixPath(unquote(link)).name): origin for link, origin in links.items()}
        origin = names.get(fold(Path(audio).name), next(iter(links.values()), 0))
        tiers = list(_eaf_tiers(eaf, origin))
    return speech_in(finder.manifest, tiers, audio, finder.reading)


def _eaf_tiers(eaf: Any, origin: int) -> Iterator[Tier]:
    timed = {id: entry[:2] for own, *_ in eaf.tiers.values() for id, entry in own.items()}
    parents = {id: entry[0] for _, referring, *_ in eaf.tiers.values() for id, entry in referring.items()}
    for name, (own, referring, attributes, _) in eaf.tiers.items():
        texts = defaultdict(list)  # by their pair of time slots, which subdivisions without times share
        for entry in own.values():
            texts[entry[:2]].append(entry[2])
        for id, entry in referring.items():
            for _ in range(MAX_DEPTH):
                id = parents.get(id, id)
            texts[timed[id]].append(entry[1])
        segments, start, words = [], None, []
        for (first, last), found in texts.items():  # a slot without a time joins its two neighbours
            start = start if eaf.timeslots[first] is None else eaf.timeslots[first]
            words += found
            if start is not None and (end := eaf.timeslots[last]) is not None:
                segments.append(Segment((start + origin) / 1000, (end + origin) / 1000, " ".join(words)))
                words = []
        kind = eaf.linguistic_types.get(type_name := attributes.get("LINGUISTIC_TYPE_REF", ""), {})
        divides = kind.get("CONSTRAINTS") not in (None, "Symbolic_Association")
        yield Tier(
            name,
            segments,
            attributes.get("PARTICIPANT", "").strip(),
            "tags" if kind.get("CONTROLLED_VOCABULARY_REF") else type_name,
            attributes.get("PARENT_REF", "") if divides else "",
        )


def _textgrid_tiers(path: Path) -> list[Tier]:
    from praatio.utilities.textgrid_io import parseTextgridStr

    with _parsing(path, "Praat"):
        content = path.read_bytes()
        is_utf16 = content.startswith((codecs.BOM_UTF16_BE, codecs.BOM_UTF16_LE))  # Praat's own choice
        text = content.decode("utf-16") if is_utf16 else "".join(read_lines(path))
        # praatio needs a last newline, and reads neither an exponent nor a minus sign in the long form.
        text = re.sub(
            r"(?m)^([ \t]*xm(?:in|ax) ?= ?)(-[\d.]+|-?[\d.]+e-\d+)\b",
            lambda m: f"{m[1]}{max(float(m[2]), 0):.9f}",
            text,
        )
        tiers = [tier for tier in parseTextgridStr(text + "\n")["tiers"] if tier["class"] == "IntervalTier"]
        return [
            Tier(
                tier["name"] or f"tier {number}",
                [Segment(float(a), float(b), text) for a, b, text in tier["entries"]],
            )
            for number, tier in enumerate(tiers, 1)
        ]


def _cues(path: Path, kind: str) -> list[Segment]:
    import pysubs2

    lines, in_cue = [], False
    pattern = pysubs2.formats.get_format_class(kind).TIMESTAMP  # type: ignore[attr-defined]
    for number, line in enumerate(read_lines(path), 1):
        if "-->" in line and len(pattern.findall(line)) != 2 and re.match(r"\s*[-\d]", line):
            example = "00:01:02,500 --> 00:01:04,000".replace(",", "." if kind == "vtt" else ",")
            raise UserError(f"{path}:{number}: these are not a start and an end; write them as {example}")
        # pysubs2 would take WebVTT's notes, names of cues and times of words for text or for cues.
        in_cue = "-->" in line or (in_cue and line != "\n")
        if in_cue or kind == "srt":
            lines.append(VOICE.sub(r"{v \1}", re.sub(r"<\d[\d:.]*>", "", line)))
    segments, shown = [], ""
    for cue in pysubs2.SSAFile.from_string("".join(lines), kind):
        rows = [row.strip() for row in html.unescape(cue.plaintext).split("\n") if row.strip()]
        new, shown = rows[1:] if rows[1:] and rows[0] == shown else rows, "".join(rows[-1:])
        voices = {*re.findall(r"\{v ([^{}]*)\}", cue.text)}
        if not 0 < cue.duration < 1000 * MIN_CUE_SECONDS:
            segments.append(
                Segment(
                    cue.start / 1000, cue.end / 1000, " ".join(new), voices.pop() if len(voices) == 1 else ""
                )
            )
    labels = [SPEAKER_LABEL.match(segment.text) for segment in segments]
    names = [label[1] for label in labels if label]
    all_labelled = 2 * len(names) > len(labels) and len({*names}) < len(names)  # as meeting programs write
    return [
        segment._replace(text=segment.text[label.end() :], speaker=label[1])
        if label and (all_labelled or (label[1].isupper() and not segment.text.isupper()))
        else segment
        for segment, label in zip(segments, labels, strict=True)
    ]


def _read_stm(finder: Finder, recording: Path | None) -> list[Utterance]:
    path, reading = finder.manifest, finder.reading
    segments: dict[str, list[Segment]] = defaultdict(list)

    def convert(line: str) -> None:
        if len(fields := line.split(None, 5)) < 5:
            raise UserError("not STM; write: recording channel speaker start end text")
        name, side, speaker, start, end, text = [*fields, ""][:6]
        text = STM_MARKS.sub("", text.strip())
        text = STM_ALTERNATIVES.sub(lambda match: match["first"].replace("@", ""), text)
        if "ignore_time_segment_in_scoring" not in text.lower():
            segment = Segment(
                parse_seconds(start), parse_seconds(end), text, speaker, STM_CHANNELS.get(side.upper())
            )
            segments[name].append(segment)

    lines = (
        (n, line) for n, line in enumerate(read_lines(path), 1) if line.strip() and not line.startswith(";;")
    )
    convert_each(path, lines, convert, reading.faults)
    if len(segments) == 1:
        paths = dict.fromkeys(segments, find_recording(finder, recording, *segments))
    else:
        paths = finder.locate(segments)
    utterances = []
    for name, found in segments.items():
        with suppress(UserError), open_sound(paths[name]) as sound:
            if sound.channels == 1:
                found = [segment._replace(channel=None) for segment in found]
        utterances += speech_in(path, [Tier("", found)], paths[name], reading)
    return utterances
