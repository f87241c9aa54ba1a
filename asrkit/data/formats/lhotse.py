"""Lhotse's cuts, and its supervisions with their recordings, read without Lhotse."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from asrkit.data.formats.columns import FIELDS
from asrkit.data.formats.commands import parse_command
from asrkit.data.formats.records import convert_each, make_utterance, parse_seconds, read_json
from asrkit.data.utterance import Utterance
from asrkit.errors import UserError

RENDER = "write the audio out with CutSet.save_audios and give those cuts"
CUT_TOLERANCE = 0.01  # seconds by which rounding may put a supervision outside its cut


def is_lhotse(record: dict[str, Any]) -> bool:
    is_cut = str(record.get("type")).endswith("Cut")
    marked = is_cut or any(key in record for key in ("supervisions", "recording_id", "sources"))
    return marked and not any(isinstance(record.get(key), str) for key in FIELDS["audio"])


def read_lhotse(path: Path, records: Iterable[tuple[int, dict]], faults: list[str]) -> list[Utterance]:
    beside = path.with_name(path.name.replace("supervisions", "recordings"))
    paired = beside != path and beside.exists()
    recordings = {str(record.get("id")): record for _, record in read_json(beside, faults)} if paired else {}

    def whole() -> Iterator[tuple[int, dict]]:
        for number, record in records:
            if not paired and ("sources" in record or "recording_id" in record):
                raise UserError(
                    f"{path}: half of a Lhotse corpus; give cuts, or two files in one folder whose names"
                    " differ only in `recordings` and `supervisions`"
                )
            yield number, record

    def convert(record: dict[str, Any]) -> list[Utterance]:
        try:
            if not paired:
                return _from_cut(record)
            if record["recording_id"] not in recordings:
                raise UserError(f"the recording {record['recording_id']} is not in {beside.name}; add it")
            return [_from_supervision(record, recordings[record["recording_id"]], 0.0)]
        except UserError:
            raise
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            raise UserError(f"not as Lhotse writes it ({error!r}); export it again") from None

    return list(chain.from_iterable(convert_each(path, whole(), convert, faults)))


def _from_cut(cut: dict[str, Any]) -> list[Utterance]:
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
        utterances.append(_from_supervision(supervision, cut["recording"], float(cut["start"])))
    return utterances


def _from_supervision(supervision: dict[str, Any], recording: dict[str, Any], offset: float) -> Utterance:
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
        name, decoded, *_ = parse_command(name)
        channel = channel if decoded is None else decoded
    elif source["type"] != "file":
        raise UserError(f"the audio of {id} is of type {source['type']}, not a file; {RENDER}")
    text, speaker = supervision.get("text"), supervision.get("speaker")
    start = offset + parse_seconds(supervision["start"])
    return make_utterance(name, text, id, speaker, start, supervision["duration"], None, channel)
