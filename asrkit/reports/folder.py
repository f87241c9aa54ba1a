"""A run folder as the reports see it: its small files, and neither its model nor its corpus."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml

from asrkit.config import flatten
from asrkit.errors import UserError
from asrkit.files import check_format
from asrkit.scoring.results import read_json, read_results


@dataclass
class Run:
    path: Path

    @cached_property
    def settings(self) -> dict[str, Any]:
        """config.yaml by dotted key; empty if the run failed before writing it."""
        path = self.path / "config.yaml"
        if not path.exists():
            return {}
        try:
            config = dict(yaml.safe_load(path.read_bytes()))
        except (yaml.YAMLError, TypeError, ValueError):
            raise UserError(f"{path}: damaged; copy the run again") from None
        check_format(path, config.pop("format_version", None), 1)
        return flatten(config)

    @cached_property
    def info(self) -> dict[str, Any]:
        path = self.path / "run.json"
        return read_json(path) if path.exists() else {}

    @cached_property
    def metrics(self) -> list[dict[str, Any]]:
        path = self.path / "metrics.jsonl"
        return read_json(path) if path.exists() else []

    @cached_property
    def results(self) -> dict[tuple[str, str], dict[str, Any]]:
        """Rows by set and decoder, the most telling first: test before dev, beam before greedy."""
        rows = {(row["set"], row["decoder"]): row for row in read_results(self.path)}
        ranked = sorted(rows, key=lambda key: (key[0].startswith("dev"), key[0] != "test", key[1] != "beam"))
        return {key: rows[key] for key in ranked}


def find_runs(folders: Sequence[Path]) -> list[Run]:
    """Every run at or below the folders, finished or not, each once."""
    seen, runs = set(), []
    for folder in folders:
        if not folder.is_dir():
            raise UserError(f"{folder}: no such folder; name run folders, or a folder above them")
        for parent, children, files in os.walk(folder, followlinks=True):
            path = Path(parent)
            fresh = path.resolve() not in seen
            seen.add(path.resolve())
            is_run = "train.log" in files or ("config.yaml" in files and _is_ours(path / "config.yaml"))
            if fresh and is_run:
                runs.append(Run(path))
            children[:] = sorted(name for name in children if fresh and not name.startswith("."))
    return runs


def _is_ours(config: Path) -> bool:
    return b"format_version" in config.read_bytes()
