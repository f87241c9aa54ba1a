"""Kaldi data folders."""

import re
from pathlib import Path

from asrkit.data.formats.commands import Decoding, check_claims, parse_command
from asrkit.data.formats.paths import Finder
from asrkit.data.formats.records import Reading, convert_each, make_utterance
from asrkit.data.utterance import Utterance
from asrkit.errors import UserError
from asrkit.files import read_lines


def read_kaldi(folder: Path, reading: Reading) -> list[Utterance]:
    """Join `text` with `wav.scp`, and with `segments` and `utt2spk` where they exist."""
    faults = reading.faults
    recordings, texts = _read_keyed(folder / "wav.scp", faults), _read_keyed(folder / "text", faults)
    speakers = _read_keyed(folder / "utt2spk", faults) if (folder / "utt2spk").exists() else {}
    segmented = (folder / "segments").exists()
    index = folder / ("segments" if segmented else "wav.scp")
    entries = _read_keyed(index, faults) if segmented else recordings
    files = _find_recordings(folder / "wav.scp", recordings, reading)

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
        audio, channel, *_ = files[recording]
        speaker = speakers[key][1] if key in speakers else None
        until = None if re.fullmatch(r"-1\.?0*", end) else end
        which = side[0] if side else channel
        return make_utterance(audio, texts[key][1], key, speaker, start, end=until, channel=which)

    utterances = convert_each(index, ((number, key) for key, (number, _) in entries.items()), convert, faults)
    faults += [
        f"{folder / 'text'}:{number}: {key} is not in {index.name}; add it there or delete this line"
        for key, (number, _) in texts.items()
        if key not in entries
    ]
    return [utterance for utterance in utterances if utterance]


def _find_recordings(path: Path, lines: dict[str, tuple[int, str]], reading: Reading) -> dict[str, Decoding]:
    def parse(key: str) -> tuple[str, Decoding]:
        value = lines[key][1]
        if re.search(r"\.ark:\d+$", value):
            raise UserError(f"{key} is in a Kaldi archive; write it out with wav-copy, and name that file")
        return key, parse_command(value[:-1]) if value.endswith("|") else Decoding(value)

    def place(key: str) -> tuple[str, Decoding]:
        name, channel, claims = parsed[key]
        decoding = Decoding(name and paths[name], channel, claims)
        check_claims(decoding)
        return key, decoding

    parsed = dict(convert_each(path, ((line[0], key) for key, line in lines.items()), parse, reading.faults))
    paths = Finder(path, reading).locate(decoding.file for decoding in parsed.values())
    return dict(convert_each(path, ((lines[key][0], key) for key in parsed), place, reading.faults))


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
