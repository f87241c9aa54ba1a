"""Preparation and one epoch on Mini LibriSpeech's training set, and on ten times as much.

Each copy of a recording has bytes of its own, so that the feature cache cannot share anything.
Further arguments go to asrkit.train.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from asrkit.data.corpora import load_corpus
from asrkit.data.sets import hold_out
from asrkit.data.utterance import Utterance

# The same network and batches at both sizes; the defaults would grow with the data.
FIXED = ["model.layers=4", "model.cell_dim=256", "trainer.batch_seconds=160", "trainer.epochs=1"]


def write_copies(utterances: list[Utterance], copies: int, folder: Path) -> Path:
    folder.mkdir()
    rows = []
    for copy in range(copies):
        for utterance in utterances:
            source = Path(utterance.audio)
            id3v1_tag = f"TAG{copy}".encode().ljust(128, b"\0")
            (folder / f"{copy}-{source.name}").write_bytes(source.read_bytes() + id3v1_tag)
            rows.append(json.dumps({"audio": f"{copy}-{source.name}", "text": utterance.text}))
    (folder / "list.jsonl").write_text("\n".join(rows))
    return folder / "list.jsonl"


def train(arguments: list[str], cache: Path) -> tuple[float, float]:
    """Seconds, and peak resident gigabytes."""
    start, environment = time.perf_counter(), os.environ | {"ASRKIT_CACHE": str(cache)}
    command = [sys.executable, "-m", "asrkit.train", "recipe=custom", *arguments]
    process = subprocess.Popen(command, env=environment, stderr=subprocess.PIPE)
    log = process.stderr.read()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(log.decode())
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus_dir", type=Path)
    parser.add_argument("overrides", nargs="*")
    args = parser.parse_args()
    speech, dev, _ = hold_out(load_corpus("librispeech_mini", args.corpus_dir)["train"])
    print("| Copies | Preparation, s | Epoch, s | Peak memory, GB | Cache, GB |\n|--:|--:|--:|--:|--:|")
    for copies in (1, 10):
        with tempfile.TemporaryDirectory() as name:
            scratch = Path(name)
            settings = [
                f"data.train={write_copies(speech, copies, scratch / 'train')}",
                f"data.dev={write_copies(dev, 1, scratch / 'dev')}",
                f"run_dir={scratch / 'run'}",
                *FIXED,
                *args.overrides,
            ]
            preparation, first_peak = train([*settings, "stop_after=check"], scratch / "cache")
            _, second_peak = train([*settings, "stop_after=train"], scratch / "cache")
            epoch = json.loads((scratch / "run/run.json").read_text())["train_seconds"]
            cache = sum(path.stat().st_size for path in (scratch / "cache").rglob("*")) / 1e9
            peak = max(first_peak, second_peak)
            print(f"| {copies} | {preparation:.1f} | {epoch:.1f} | {peak:.2f} | {cache:.2f} |", flush=True)


if __name__ == "__main__":
    main()
