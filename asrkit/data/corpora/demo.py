"""The synthetic commands that ship with the package."""

import json
from pathlib import Path

from asrkit.data.utterance import Utterance
from asrkit.files import read_lines

DEMO_DIR = Path(__file__).parents[2] / "demo"


def load(corpus_dir: Path) -> dict[str, list[Utterance]]:
    return {split: _read_split(split) for split in ("train", "dev", "test")}


def _read_split(split: str) -> list[Utterance]:
    rows = map(json.loads, read_lines(DEMO_DIR / f"{split}.jsonl"))
    return [Utterance(row["id"], str(DEMO_DIR / row["audio"]), row["text"], row["speaker"]) for row in rows]
