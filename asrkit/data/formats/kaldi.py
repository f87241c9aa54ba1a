"""Kaldi data folders."""

import re
from pathlib import Path

from asrkit.data.formats.records import convert_each, make_utterance, recipe_locator
from asrkit.data.utterance import Utterance
from asrkit.errors import UserError
from asrkit.files import read_lines

_FILE = r"""(?P<file>'[^']+'|"[^"$`]+"|(?!-)[^\s'"$`;|&<>()*?\\]+)"""
_FLAC_OPTIONS = r"(?: +(?:-[cdsf]+|--stdout|--decode|--silent|--totally-silent))*"
_SOX_FORMAT = r"(?: +(?:-t *wav|-r *[\d.]+k?|-b *\d+|-e *[a-z-]+|-c *1))*"
DECODING_COMMANDS = [
    re.compile(rf"(?:[\w./+-]*/)?{pattern}")
    for pattern in (
        rf"flac{_FLAC_OPTIONS} +{_FILE}{_FLAC_OPTIONS}",
        rf"sox(?: +-t *(?:wav|flac|mp3|ogg|sph))? +{_FILE}{_SOX_FORMAT} +-",
        rf"sph2pipe(?: +(?:-f +(?:wav|rif)|-p|-c +(?P<channel>[12])))* +{_FILE}",
    )
]


def decoded_file(command: str) -> tuple[str, int | None]:
    """The file and channel that a command would decode. The command itself is never run."""
    for pattern in DECODING_COMMANDS:
        if match := pattern.fullmatch(command.strip()):
            channel = match.groupdict().get("channel")
            return match["file"].strip("'\""), int(channel) - 1 if channel else None
    raise UserError(
        f"`{command.strip()[:200]}` is not a plain flac, sox or sph2pipe decoding;"
        " commands are never run, so save its output as a file and name that"
    )


def read_kaldi(folder: Path, faults: list[str]) -> list[Utterance]:
    """Join `text` with `wav.scp`, and with `segments` and `utt2spk` where they exist."""
    recordings, texts = _read_keyed(folder / "wav.scp", faults), _read_keyed(folder / "text", faults)
    speakers = _read_keyed(folder / "utt2spk", faults) if (folder / "utt2spk").exists() else {}
    segmented = (folder / "segments").exists()
    index = folder / ("segments" if segmented else "wav.scp")
    entries = _read_keyed(index, faults) if segmented else recordings
    locate, base = recipe_locator(folder), str(folder)

    def find_file(key: str) -> tuple[str, tuple[str, int | None]]:
        value = recordings[key][1]
        name, channel = decoded_file(value[:-1]) if value.endswith("|") else (value, None)
        return key, (name and locate(name), channel)

    def convert(key: str) -> Utterance | None:
        fields = entries[key][1].split() if segmented else [key, "0", "-1"]
        if len(fields) not in (3, 4):
            raise UserError(f"{key} is malformed; write: utterance recording start end")
        recording, start, end, *side = fields
        if recording not in recordings:
            raise UserError(f"the recording {recording} of {key} is not in wav.scp; add it there")
        if key not in texts:
            raise UserError(f"{key} has no line in {folder / 'text'}; add its transcript")
        if recording not in files:
            return None  # its command has been reported
        audio, channel = files[recording]
        speaker = speakers[key][1] if key in speakers else None
        until = None if re.fullmatch(r"-1\.?0*", end) else end
        which = side[0] if side else channel
        return make_utterance(base, audio, texts[key][1], key, speaker, start, end=until, channel=which)

    files = dict(
        convert_each(folder / "wav.scp", ((v[0], k) for k, v in recordings.items()), find_file, faults)
    )
    utterances = convert_each(index, ((number, key) for key, (number, _) in entries.items()), convert, faults)
    faults += [
        f"{folder / 'text'}:{number}: {key} is not in {index.name}; add it there or delete this line"
        for key, (number, _) in texts.items()
        if key not in entries
    ]
    return [utterance for utterance in utterances if utterance]


def _read_keyed(path: Path, faults: list[str]) -> dict[str, tuple[int, str]]:
    """Each line's first word, with the line's number and the rest of it."""
    table: dict[str, tuple[int, str]] = {}
    for number, line in enumerate(read_lines(path), 1):
        fields = line.split(None, 1)
        if fields and fields[0] in table:
            faults.append(f"{path}:{number}: the id {fields[0]} is a duplicate; rename or delete one")
        elif fields:
            table[fields[0]] = number, fields[1].strip() if fields[1:] else ""
    return table
