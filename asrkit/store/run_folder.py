"""A run folder: who may write to it, and what it records of its config, data, training and model."""

import logging
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import filelock

from asrkit.config import Config
from asrkit.config.keys import flatten
from asrkit.errors import UserError
from asrkit.files import atomic
from asrkit.store.records import VERSION_KEY, read_record, restore, write_record
from asrkit.store.results import RESULTS, Row, Search, read_results

VERSION = 1
CONFIG, PROVENANCE, METRICS, TRAINING_SET = (
    "config.yaml",
    "run.json",
    "metrics.jsonl",
    "training-set.jsonl.gz",
)
TRAIN_LOG, DECODE_LOG, LOCK, EARLIER_MODEL = "train.log", "decode.log", ".lock", ".earlier-model"
ROUNDS, LABELS = "rounds", "labels.jsonl"


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path, self.model, self.report = path, path / "model", path / "report.html"
        self.checkpoint, self.tensorboard = path / "checkpoints" / "last.pt", path / "tensorboard"
        self.suspects = path / "suspects.csv"
        self.unfinished_mark = path / ".unfinished"  # on a sweep's job until it succeeds

    @property
    def begun(self) -> bool:
        return (self.path / PROVENANCE).exists() and (self.path / CONFIG).exists()

    @property
    def has_work(self) -> bool:
        return any(map(Path.exists, (self.checkpoint, self.model, self.path / RESULTS, self.path / ROUNDS)))

    @property
    def holds_other_files(self) -> bool:
        """Whether beginning a run here would write over what no run has written."""
        return not self.begun and (self.has_work or (self.path / CONFIG).exists())

    def config(self) -> Config:
        return restore(Config, self._read(CONFIG), self.path / CONFIG)

    def stored_keys(self) -> set[str]:
        return set(flatten(self._read(CONFIG)))

    def provenance(self) -> dict[str, Any]:
        return self._read(PROVENANCE)

    def record(self, config: Config | None = None, **facts: Any) -> None:
        """Add facts to run.json, and replace config.yaml if a config is given."""
        earlier = self.provenance() if self.begun else {}
        write_record(self.path / PROVENANCE, earlier | facts, VERSION)
        if config:
            write_record(self.path / CONFIG, asdict(config), VERSION)

    def metrics(self) -> list[dict[str, Any]]:
        return read_record(self.path / METRICS, VERSION) if (self.path / METRICS).exists() else []

    def save_metrics(self, epochs: list[dict[str, Any]]) -> None:
        write_record(self.path / METRICS, epochs, VERSION)

    def training_set(self) -> list[dict[str, Any]] | None:
        """A record of each utterance that was trained on. Release 0.1 kept none."""
        path = self.path / TRAINING_SET
        return read_record(path, VERSION) if path.exists() else None

    def save_training_set(self, records: list[dict[str, Any]]) -> None:
        write_record(self.path / TRAINING_SET, records, VERSION)

    def round(self, number: int) -> "RunFolder":
        """Where one round of learning from `data.unlabeled` trains."""
        return RunFolder(self.path / ROUNDS / str(number))

    def labels(self) -> list[dict[str, Any]]:
        """The model-labelled utterances that a round trains on, as a manifest."""
        return read_record(self.path / LABELS, VERSION)

    def save_labels(self, labels: list[dict[str, Any]]) -> None:
        write_record(self.path / LABELS, labels, VERSION)

    def results(self) -> dict[tuple[str, str], Row]:
        """Rows by set and decoder, the most telling first: test before dev, beam before greedy."""
        rows = {(row["set"], row["decoder"]): row for row in read_results(self.path)}
        ranked = sorted(rows, key=lambda key: (key[0].startswith("dev"), key[0] != "test", key[1] != "beam"))
        return {key: rows[key] for key in ranked}

    def search(self, row: Row | None = None) -> Search:
        """The LM and decoder of a row from the beam search, or else those that belong in model/."""
        record = row or (facts := self.provenance()) | {"settings": facts.get("decoder")}
        if "search" not in record:
            record = record | {"search": self._unrecorded_search(record, row)}
        return Search.from_record(record, self.path / (RESULTS if row else PROVENANCE))

    def save_search(self, search: Search) -> None:
        record = search.record()
        self.record(lm=record["lm"], decoder=record["settings"], search=record["search"])

    def _unrecorded_search(self, record: Row, row: Row | None) -> Row:
        """Release 0.1 recorded only the training command's LM, so another one has no known source."""
        config, rows = self.config(), [row for row in self.results().values() if "settings" in row]
        same = [each for each in rows if all(each.get(key) == record.get(key) for key in ("lm", "settings"))]
        name = (row or next(iter(same), {})).get("decoder", "beam")
        own = all(each["lm"] == record.get("lm") for each in rows if each["decoder"] == "beam")
        inputs = self.provenance().get("inputs", {})
        tuned = record.get("settings") or {}
        asked = replace(
            config.decoder, **{key: tuned[key] for key in ("name", "beam", "hotwords") if key in tuned}
        )
        return {
            "name": name,
            "lm": asdict(config.lm) if own else None,
            "lm_digest": inputs.get("lm.text") or inputs.get("lm.arpa") if own else None,
            "decoder": asdict(asked),
        }

    def locate(self, stored: str) -> str:
        """Where a path of the stored config is now. A relative one starts where training did."""
        here, named = self.path.absolute(), Path(self.config().run_dir or "/")
        moved_along = here.parts[-len(named.parts) :] == named.parts and not named.is_absolute()
        bases = [here.parents[len(named.parts) - 1]] if moved_along else []
        bases += [Path(self.provenance().get("directory", ".")), Path()]
        candidates = (base / Path(stored).expanduser() for base in bases)
        return str(next(filter(Path.exists, candidates), stored))

    @contextmanager
    def new_model(self) -> Iterator[Path]:
        """Yield a folder that takes the place of model/ once it is complete."""
        with atomic(self.model) as partial:
            yield partial
            if self.model.exists():
                self.model.rename(self.path / EARLIER_MODEL)
        self._tidy()

    @contextmanager
    def claim(self, log_name: str) -> Iterator[None]:
        """Be the folder's only writer, and copy the log into it. The lock dies with the process."""
        self.path.mkdir(parents=True, exist_ok=True)
        self.refuse_links()
        try:
            lock = filelock.FileLock(self.path / LOCK, blocking=False).acquire()
        except filelock.Timeout:
            raise UserError(
                f"{self.path} is in use by another process; wait for it, or set another run_dir"
            ) from None
        with lock, _logging_to(self.path / log_name):
            self._tidy()
            yield

    def refuse_links(self) -> None:
        """In someone else's run, a link could make us publish or overwrite a file of the user's."""
        names = CONFIG, PROVENANCE, METRICS, TRAINING_SET, RESULTS, TRAIN_LOG, DECODE_LOG, LOCK, EARLIER_MODEL
        paths = [self.path / name for name in (*names, self.suspects.name, "decode", ROUNDS)]
        for path in *paths, *(self.path / "decode").rglob("*"), *(self.path / ROUNDS).rglob("*"):
            if path.is_symlink():
                raise UserError(
                    f"{path} is a symbolic link, which asrkit does not follow in a run; remove it"
                )

    def _tidy(self) -> None:
        """Clear up after a writer, which may have been killed."""
        if (earlier := self.path / EARLIER_MODEL).exists() and not self.model.exists():
            earlier.rename(self.model)
        for path in earlier, *self.path.glob(".partial-*"), *self.checkpoint.parent.glob(".partial-*"):
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            path.unlink(missing_ok=True)

    def _read(self, name: str) -> dict[str, Any]:
        if not (path := self.path / name).is_file():
            raise UserError(f"{path} is missing; name the folder of a run")
        return read_record(path, VERSION)


def find_runs(folders: Sequence[Path]) -> list[RunFolder]:
    """Every run at or below the folders, finished or not, each once."""
    seen, runs = set(), []
    for folder in folders:
        if not folder.is_dir():
            raise UserError(f"{folder}: no such folder; name run folders, or a folder above them")
        for parent, children, files in os.walk(folder, followlinks=True):
            path = Path(parent)
            fresh = path.resolve() not in seen
            seen.add(path.resolve())
            is_run = TRAIN_LOG in files or (
                CONFIG in files and VERSION_KEY.encode() in (path / CONFIG).read_bytes()
            )
            if fresh and is_run:
                runs.append(RunFolder(path))
            children[:] = sorted(name for name in children if fresh and not name.startswith("."))
    return runs


@contextmanager
def _logging_to(path: Path) -> Iterator[None]:
    """A program that has not set up logging, such as a notebook, sees the log on standard error too."""
    logger, file = logging.getLogger("asrkit"), logging.FileHandler(path, encoding="utf-8", errors="replace")
    file.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    handlers: list[logging.Handler] = [file] if logger.hasHandlers() else [file, logging.StreamHandler()]
    level = logger.level
    logger.setLevel(level or logging.INFO)
    for handler in handlers:
        logger.addHandler(handler)
    try:
        yield
    except Exception as error:
        file.handle(logging.makeLogRecord({"msg": f"error: {error}"}))
        raise
    finally:
        logger.setLevel(level)
        for handler in handlers:
            logger.removeHandler(handler)
            handler.close()
