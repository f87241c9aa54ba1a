"""Which column of a table, or key of an object, holds what."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from asrkit.errors import UserError
from asrkit.text.tables import column_key, find_columns

# Of two names for one field, the earlier counts.
_NAMES = {
    "audio": "audio audio_filepath path file_name wav wav_filename audio_file audio_path audio_filename "
    "audio_file_path wav_path wav_file filename file filepath file_path recording file_id",
    "text": "text sentence transcript transcription wrd normalized_text text_normalized raw_text "
    "raw_transcription words txt annotation",
    "id": "id",
    "speaker": "speaker speaker_id client_id speaker_name spk_id spk spkid participant",
    "start": "start offset start_time",
    "duration": "duration",
    "end": "end end_time",
    "channel": "channel",
    "split": "split subset set partition",
    "tier": "tier tier_name",
}
FIELDS = {field: names.split() for field, names in _NAMES.items()}
RECORDING_IDS = ("id", "utt_id", "utterance_id", "uttid", "utt", "key", "name")  # if no column is the audio
TIME = re.compile(
    r"(?:(?:segment|seg|utt|utterance|audio|clip|time|t)_?)?"
    r"(?:(?P<start>start|begin|beg|from|onset|[tx]min)|(?P<end>end|stop|to|finish|[tx]max)"
    r"|(?P<duration>duration|dur)|offset)(?:_?(?:time|timestamp))?(?:_in)?"
    r"(?:_(?:ms|msecs?|millis|milliseconds?|samples?|s|secs?|seconds?|ss_msec|(?:hh_)?mm_ss(?:_ms)?))?"
)
UNIT = re.compile(r"(?<!_ss)_(?:(?P<ms>ms|msecs?|millis|milliseconds?)|(?P<samples>samples?))$")
ELAN_COLUMN = re.compile(r"(?P<time>Begin Time|End Time|Duration) - .*|File|File Path|")
HOW_TO_NAME = "data.columns='{audio: File, text: Words}'"


class Columns(NamedTuple):
    names: Sequence[str]
    places: dict[str, int]  # of the fields that are there
    units: dict[str, str]  # "ms" or "samples", for the times that are not in seconds
    named: set[str]  # the fields that data.columns gave or turned off
    tiers: list[int]  # in a table that ELAN exported with a column for each tier

    @property
    def ignored(self) -> list[int]:
        used = {*self.places.values(), *self.tiers}
        return [place for place, name in enumerate(self.names) if name and place not in used]

    def __str__(self) -> str:
        used = (
            f"{field} = {self.names[place]}" + (f" (in {self.units[field]})" if field in self.units else "")
            for field, place in self.places.items()
        )
        ignored = ", ".join(f"{self.names[place]:.40}" for place in self.ignored[:20])
        return f"columns used: {', '.join(used)}; ignored: {ignored or 'none'}"


def named_columns(setting: Any) -> dict[str, tuple[str | int | None, str | None]]:
    """`data.columns` as each field's column (a name, a number from 1, or None for none) and unit."""
    if not isinstance(setting or {}, dict):
        raise UserError(f"data.columns must pair fields with columns, as in {HOW_TO_NAME}")
    named = {}
    for key, column in (setting or {}).items():
        field = _time_field(str(key)) or key
        if field not in FIELDS:
            raise UserError(f"data.columns: no field is called {key}; they are {', '.join(FIELDS)}")
        if not isinstance(column, str | int | None) or isinstance(column, bool) or column == 0:
            raise UserError(f"data.columns: give {key} a column's name, its number from 1, or null")
        named[field] = column, _unit(key)
    return named


def match_columns(names: Sequence[str], setting: Any) -> Columns:
    """What `data.columns` names, and the other fields by their usual names."""
    keys, wanted = [column_key(name) for name in names], named_columns(setting)
    chosen = {
        field: names.index(column) if column in names else keys.index(column_key(column))
        for field, (column, _) in wanted.items()
        if isinstance(column, str) and (column in names or column_key(column) in filter(None, keys))
    }
    named = {field for field, (column, _) in wanted.items() if column is None or field in chosen}
    usual = _usual_places(["" if place in chosen.values() else key for place, key in enumerate(keys)])
    places = {field: place for field, place in usual.items() if field not in named} | chosen
    if not places.keys() & {"audio", "start"}:
        places |= find_columns(keys, {"audio": RECORDING_IDS})
    # Without a start, a duration mostly describes the recording. Only ours and NeMo's is known to cut it.
    is_alone = "duration" in places.keys() - named and "start" not in places
    if is_alone and (keys[places["duration"]] != "duration" or is_speechbrain(names)):
        del places["duration"]
    units = {
        field: unit
        for field in places.keys() & {"start", "end", "duration"}
        if (unit := (field in named and wanted[field][1]) or _unit(keys[places[field]]))
    }
    if "tier" not in named and ("start" not in places or places.keys() & {"id", "split"}):
        places.pop("tier", None)  # in a manifest, it is a grade
    tiers = []
    own = [ELAN_COLUMN.fullmatch(name) for name in names]
    is_elan = "start" in places and any(match and match["time"] for match in own)
    if is_elan and "text" not in named and "tier" not in places:
        tiers = [
            place
            for place, match in enumerate(own)
            if not match and place not in chosen.values() and place != places.get("audio")
        ]
        places = {field: place for field, place in places.items() if place not in tiers}
    return Columns(names, {field: places[field] for field in FIELDS if field in places}, units, named, tiers)


def is_speechbrain(names: Sequence[str]) -> bool:
    return "wav" in names and any(name in names for name in ("wrd", "words", "spk_id"))


def number_columns(width: int, setting: Any) -> Columns:
    """The columns of a table without a header, which `data.columns` gives by number."""
    names = [f"column {number}" for number in range(1, width + 1)]
    return match_columns(
        names, {k: f"column {v}" if isinstance(v, int) else v for k, v in (setting or {}).items()}
    )


def _usual_places(keys: list[str]) -> dict[str, int]:
    has_onset = any(key.startswith("onset") for key in keys)  # an offset is then the end
    keys = [re.sub("^offset", "end", key) if has_onset else key for key in keys]
    places = find_columns(keys, FIELDS)
    for place, key in enumerate(keys):
        if (field := _time_field(key)) and (key not in ("from", "to") or {"from", "to"} <= {*keys}):
            places.setdefault(field, place)
    return places


def _time_field(key: str) -> str | None:
    return match.lastgroup or "start" if (match := TIME.fullmatch(key)) else None


def _unit(key: str) -> str | None:
    return match.lastgroup if (match := UNIT.search(key)) else None
