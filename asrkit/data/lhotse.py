"""Lhotse's cuts, and its supervisions with their recordings, read without Lhotse."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from asrkit.data.kaldi import decoded_file
from asrkit.data.records import convert_each, make_utterance, parse_seconds, read_json, recipe_locator
from asrkit.data.utterance import Utterance
from asrkit.errors import UserError

RENDER = "write the audio out with CutSet.save_audios and give those cuts"
CUT_TOLERANCE = 0.01  # seconds by which rounding may put a supervision outside its cut


def is_lhotse(record: dict[str, Any]) -> bool:
    if any(key in record for key in ("audio", "audio_filepath", "path", "file_name", "wav")):
        return False
    return str(record.get("type")).endswith("Cut") or any(
        key in record for key in ("supervisions", "recording_id", "sources")
    )


def read_lhotse(path: Path, records: Iterable[tuple[int, dict]], faults: list[str]) -> list[Utterance]:
    locate = recipe_locator(path.parent)
    recordings: dict[str, dict] = {}

    def convert(record: dict[str, Any]) -> list[Utterance]:
        try:
            if "recording_id" not in record:
                return _from_cut(record, locate)
            if record["recording_id"] not in recordings:
                raise UserError(f"the recording {record['recording_id']} is not in {beside.name}; add it")
            return [_from_supervision(record, recordings[record["recording_id"]], 0.0, locate)]
        except UserError:
            raise
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            raise UserError(
                f"not as Lhotse writes a cut or supervision ({error!r}); export it again"
            ) from None

    beside = path.with_name(path.name.replace("supervisions", "recordings"))
    if beside != path and beside.exists():
        recordings = {str(record.get("id")): record for _, record in read_json(beside, faults)}
    utterances: list[Utterance] = []
    for number, record in records:
        if "sources" in record or ("recording_id" in record and not recordings):
            raise UserError(
                f"{path}: half of a Lhotse corpus; give cuts, or two files in one folder whose names"
                " differ only in `recordings` and `supervisions`"
            )
        utterances += sum(convert_each(path, [(number, record)], convert, faults), [])
    return utterances


def _from_cut(cut: dict[str, Any], locate: Callable[[str], str]) -> list[Utterance]:
    if cut.get("type", "Cut") not in ("Cut", "MonoCut", "MultiCut"):
        raise UserError(f"{cut['id']} is a {cut['type']}, which exists only in memory; {RENDER}")
    if not cut.get("recording"):
        raise UserError(f"{cut['id']} has no recording, and stored features are not read; attach its audio")
    utterances = []
    for supervision in cut["supervisions"]:
        start, duration = float(supervision["start"]), float(supervision["duration"])
        if min(start, float(cut["duration"]) - start - duration) < -CUT_TOLERANCE:
            raise UserError(f"{supervision['id']} runs over the edge of its cut; use trim_to_supervisions")
        supervision |= {"start": max(start, 0.0), "channel": cut["channel"]}
        utterances.append(_from_supervision(supervision, cut["recording"], float(cut["start"]), locate))
    return utterances


def _from_supervision(
    supervision: dict[str, Any], recording: dict[str, Any], offset: float, locate: Callable[[str], str]
) -> Utterance:
    id = supervision["id"]
    if recording.get("transforms"):
        raise UserError(f"the recording of {id} has a transform, which would be ignored; {RENDER}")
    wanted = supervision.get("channel", "0")
    wanted = wanted if isinstance(wanted, list) else [wanted]
    for source in recording["sources"]:
        if sorted(wanted) == sorted(source["channels"]):
            channel = None
            break
        if len(wanted) == 1 and wanted[0] in source["channels"]:
            channel = source["channels"].index(wanted[0])
            break
    else:
        raise UserError(f"the channels of {id} are neither one nor all of a single file's; {RENDER}")
    name = source["source"]
    if source["type"] == "command":
        name, decoded = decoded_file(name)
        channel = channel if decoded is None else decoded
    elif source["type"] != "file":
        raise UserError(f"the audio of {id} is of type {source['type']}, not a file; {RENDER}")
    text, speaker = supervision.get("text"), supervision.get("speaker")
    start = offset + parse_seconds(supervision["start"])
    return make_utterance("", locate(name), text, id, speaker, start, supervision["duration"], None, channel)
