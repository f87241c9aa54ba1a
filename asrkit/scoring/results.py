"""A run folder's decode/ and results.json: writing them, and reading them back."""

import json
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

from asrkit.errors import UserError
from asrkit.files import check_format, write_text
from asrkit.scoring.scores import FORMAT_VERSION, Scores, describe, headlines
from asrkit.scoring.transcripts import read_transcripts, write_trn

log = logging.getLogger(__name__)


class Segment(Protocol):
    """What scoring keeps of an utterance, to group it by speaker and to find its audio again."""

    @property
    def id(self) -> str: ...
    @property
    def speaker(self) -> str: ...
    @property
    def audio(self) -> str: ...
    @property
    def start(self) -> float: ...
    @property
    def duration(self) -> float | None: ...
    @property
    def channel(self) -> int | None: ...


def write_decode(
    run_dir: Path,
    set_name: str,
    decoder_name: str,
    utterances: Sequence[Segment],
    references: Sequence[str],
    hypotheses: Sequence[str],
    unit: str = "word",
) -> dict[str, Any]:
    """Score normalised hypotheses, write decode/<set>/<decoder>/ and return the row for results.json."""
    folder = run_dir / "decode" / set_name / decoder_name
    table: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "id": [each.id for each in utterances],
        "speaker": [each.speaker for each in utterances],
        "audio": [str(Path(each.audio).absolute()) for each in utterances],
        "start": [each.start for each in utterances],
        "duration": [each.duration for each in utterances],
        "channel": [each.channel for each in utterances],
    }
    write_trn(folder / "ref.trn", table["id"], references)
    write_trn(folder / "hyp.trn", table["id"], hypotheses)
    write_text(folder / "utterances.json", json.dumps(table))
    scores = Scores(table["id"], table["speaker"], references, hypotheses, unit)
    if not scores.counts.words.any():
        raise UserError(f"the set {set_name} has no reference words, so {folder}/hyp.trn cannot be scored")
    write_text(folder / "wer.txt", describe(scores))
    for line in headlines(scores):
        log.info("%s (%s, %s)", line, set_name, decoder_name)
    return {"set": set_name, "decoder": decoder_name} | scores.row


def read_decode(run_dir: Path, row: dict[str, Any]) -> tuple[Scores, dict[str, Any]]:
    """The transcripts behind a row of results.json, and the columns of their utterances.json."""
    folder = run_dir / "decode" / row["set"] / row["decoder"]
    table = read_json(folder / "utterances.json")
    references, hypotheses = (read_transcripts(folder / name) for name in ("ref.trn", "hyp.trn"))
    ids = table["id"]
    if not set(ids) == references.keys() == hypotheses.keys():
        raise UserError(f"{folder}: its files list different utterances; decode the run again")
    texts = [references[name] for name in ids], [hypotheses[name] for name in ids]
    return Scores(ids, table["speaker"], *texts, row["unit"]), table


def save_results(run_dir: Path, rows: Sequence[dict[str, Any]]) -> None:
    """Add rows to results.json, each in place of an earlier one for its set and decoder."""
    merged = {(row["set"], row["decoder"]): row for row in [*read_results(run_dir), *rows]}
    write_text(run_dir / "results.json", json.dumps(list(merged.values()), indent=2) + "\n")


def read_results(run_dir: Path) -> list[dict[str, Any]]:
    """The rows of results.json; none if the run has not finished."""
    path = run_dir / "results.json"
    return read_json(path) if path.exists() else []


def read_json(path: Path) -> Any:
    """One of a run's JSON files, or the rows of a .jsonl one, with every format version checked."""
    try:
        data = path.read_bytes()
        content = list(map(json.loads, data.splitlines())) if path.suffix == ".jsonl" else json.loads(data)
    except ValueError as error:
        raise UserError(f"{path}: damaged ({error}); copy the run again") from None
    for record in content if isinstance(content, list) else [content]:
        check_format(path, record.get("format_version") if isinstance(record, dict) else None, FORMAT_VERSION)
    return content
