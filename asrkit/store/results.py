"""A run's decode/ and results.json: a row and a folder of transcripts for each set and decoder."""

import logging
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from asrkit.config import DecoderConfig, LMConfig
from asrkit.errors import UserError
from asrkit.files import write_text
from asrkit.scoring.scores import FORMAT_VERSION as VERSION
from asrkit.scoring.scores import Scores, describe, headlines, overlap_remark
from asrkit.scoring.transcripts import read_transcripts, write_trn
from asrkit.store.records import damaged, read_record, restore, write_record

log = logging.getLogger(__name__)

Row = dict[str, Any]
RESULTS = "results.json"
COLUMNS = ("id", "speaker", "audio", "start", "duration", "channel")  # of utterances.json


@dataclass(frozen=True)
class Search:
    """An LM and a decoder: how a model's outputs become words."""

    name: str  # of its rows
    lm: LMConfig | None  # None where release 0.1 did not record it
    lm_digest: str | None  # of the content of the LM's files
    asked: DecoderConfig  # with None for the weights that are tuned
    tuned: DecoderConfig
    description: str | None = None  # of the LM

    def record(self) -> Row:
        """Its keys in a row of results.json."""
        lm = self.lm and asdict(self.lm)
        source = {"name": self.name, "lm": lm, "lm_digest": self.lm_digest, "decoder": asdict(self.asked)}
        return {"lm": self.description, "settings": asdict(self.tuned), "search": source}

    @classmethod
    def from_record(cls, record: Row, path: Path) -> "Search":
        try:
            source = record["search"]
            lm = source["lm"] and restore(LMConfig, source["lm"], path)
            asked, tuned = (
                restore(DecoderConfig, each, path) for each in (source["decoder"], record["settings"])
            )
            return cls(_plain(source["name"], path), lm, source["lm_digest"], asked, tuned, record["lm"])
        except (KeyError, TypeError) as error:
            raise damaged(path, f"it lacks {error}") from None

    def same_as(self, other: "Search") -> bool:
        """Whether the two give the same words."""
        mine, theirs = (
            (each.lm_digest, each.description, replace(each.tuned, calibration=None))
            for each in (self, other)
        )
        return mine == theirs


def write_decode(
    run_dir: Path,
    set_name: str,
    decoder_name: str,
    utterances: Sequence[Any],
    references: Sequence[str],
    hypotheses: Sequence[str],
    unit: str = "word",
    overlap: dict[str, int] | None = None,
) -> Row:
    """Score normalised hypotheses, write decode/SET/DECODER/ and return the row for results.json."""
    folder = run_dir / "decode" / set_name / decoder_name
    table = {column: [getattr(each, column) for each in utterances] for column in COLUMNS}
    table["audio"] = [str(Path(audio).absolute()) for audio in table["audio"]]
    write_trn(folder / "ref.trn", table["id"], references)
    write_trn(folder / "hyp.trn", table["id"], hypotheses)
    write_record(folder / "utterances.json", table, VERSION, indent=None)
    scores = Scores(table["id"], table["speaker"], references, hypotheses, unit)
    if not scores.counts.words.any():
        raise UserError(f"the set {set_name} has no reference words, so {folder}/hyp.trn cannot be scored")
    row = {"set": set_name, "decoder": decoder_name} | scores.row | ({"overlap": overlap} if overlap else {})
    remark = overlap_remark(row)
    write_text(folder / "wer.txt", describe(scores, remark=remark))
    for line in headlines(scores, remark):
        log.info("%s (%s, %s)", line, set_name, decoder_name)
    return row


def read_decode(run_dir: Path, row: Row) -> tuple[Scores, dict[str, Any]]:
    """The transcripts behind a row of results.json, and the columns of their utterances.json."""
    folder = run_dir / "decode" / row["set"] / row["decoder"]
    table = read_record(folder / "utterances.json", VERSION)
    references, hypotheses = (read_transcripts(folder / name) for name in ("ref.trn", "hyp.trn"))
    ids = table["id"]
    if not set(ids) == references.keys() == hypotheses.keys():
        raise UserError(f"{folder}: its files list different utterances; decode the run again")
    texts = [references[name] for name in ids], [hypotheses[name] for name in ids]
    return Scores(ids, table["speaker"], *texts, row["unit"]), table


def save_results(run_dir: Path, rows: Sequence[Row]) -> None:
    """Add rows to results.json, each in place of an earlier one for its set and decoder."""
    merged = {(row["set"], row["decoder"]): row for row in [*read_results(run_dir), *rows]}
    write_record(run_dir / RESULTS, list(merged.values()), VERSION)


def read_results(run_dir: Path) -> list[Row]:
    """The rows of results.json; none if the run has not finished."""
    path = run_dir / RESULTS
    rows = read_record(path, VERSION) if path.exists() else []
    for row in rows:
        _plain(row.get("set"), path), _plain(row.get("decoder"), path)
    return rows


def _plain(name: Any, path: Path) -> str:
    """A name that becomes part of a path must not lead out of the run."""
    if not isinstance(name, str) or not re.fullmatch(r"[^./\\\0][^/\\\0]*", name):
        raise damaged(path, f"{name!r} is not the name of a set or decoder")
    return name
