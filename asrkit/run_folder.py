"""A run folder: who may write to it, and what it records of its config and provenance."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import filelock
import yaml

from asrkit.config import INCIDENTAL_KEYS, Config, flatten
from asrkit.errors import UserError
from asrkit.files import check_format, write_text

FORMAT_VERSION = 1


@contextmanager
def claim(run_dir: Path, log_name: str) -> Iterator[None]:
    """Be the folder's only writer, and copy the log into it. The lock dies with the process."""
    run_dir.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(run_dir / ".lock", blocking=False).acquire()
    except filelock.Timeout:
        raise UserError(
            f"{run_dir} is in use by another process; wait for it, or set another run_dir"
        ) from None
    handler = logging.FileHandler(run_dir / log_name, encoding="utf-8")
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    logging.getLogger("asrkit").addHandler(handler)
    try:
        with lock:
            yield
    except Exception as error:
        handler.handle(logging.makeLogRecord({"msg": f"error: {error}"}))
        raise
    finally:
        logging.getLogger("asrkit").removeHandler(handler)
        handler.close()


def read_settings(run_dir: Path) -> dict[str, Any]:
    return _read(run_dir / "config.yaml")


def read_provenance(run_dir: Path) -> dict[str, Any]:
    return _read(run_dir / "run.json")


def update_provenance(run_dir: Path, **facts: Any) -> None:
    _write_provenance(run_dir, read_provenance(run_dir) | facts)


def begin(run_dir: Path, config: Config, provenance: dict[str, Any]) -> None:
    """Record a new run, or make sure that the work already in the folder belongs to this one."""
    work = [*run_dir.glob("checkpoints/*.pt"), *run_dir.glob("model"), *run_dir.glob("results.json")]
    if (run_dir / "run.json").exists() and work:
        recorded = read_provenance(run_dir)
        before, now = flatten(read_settings(run_dir)), flatten(asdict(config))
        for kind in ("data", "inputs"):
            for name in recorded[kind].keys() & provenance[kind].keys():
                before[f"content of {name}"] = recorded[kind][name][:12]
                now[f"content of {name}"] = provenance[kind][name][:12]
        changes = [
            f"\n  {key}: {before.get(key)} -> {now.get(key)}"
            for key in before | now
            if before.get(key) != now.get(key) and key not in INCIDENTAL_KEYS
        ]
        if changes:
            raise UserError(
                f"{run_dir} holds a run with other settings or data:{''.join(changes)}\n"
                "Set another run_dir, or use asrkit.decode to try another decoder or test set on this model."
            )
        return
    if not (run_dir / "run.json").exists() and (work or (run_dir / "config.yaml").exists()):
        raise UserError(f"{run_dir} holds files that a run would overwrite; set another run_dir")
    _write_provenance(run_dir, provenance)
    settings = {"format_version": FORMAT_VERSION, **asdict(config)}
    write_text(run_dir / "config.yaml", yaml.safe_dump(settings, sort_keys=False, allow_unicode=True))


def _write_provenance(run_dir: Path, provenance: dict[str, Any]) -> None:
    record = {"format_version": FORMAT_VERSION, **provenance}
    write_text(run_dir / "run.json", json.dumps(record, indent=2))


def _read(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise UserError(f"{path} is missing; name the folder of a run as run_dir")
    record = (json.loads if path.suffix == ".json" else yaml.safe_load)(path.read_bytes())
    check_format(path, record.pop("format_version", None), FORMAT_VERSION)
    return record
