"""Train on a teacher's labels of Mini LibriSpeech, and on its true transcripts.

The teacher gets each chapter as one long recording. Its labels also stand in for dev, so the student sees no
true transcript. Further arguments go to asrkit.train.
"""

import argparse
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
import soundfile

from asrkit import Run, cli
from asrkit.audio.reading import read_audio
from asrkit.data.corpora import load_corpus
from asrkit.data.sets import hold_out
from asrkit.data.utterance import Utterance

RATE = 16000


def label(teacher: str, utterances: list[Utterance], folder: Path) -> Path:
    manifest, chapters = folder.with_suffix(".jsonl"), defaultdict(list)
    if manifest.exists():
        return manifest
    for each in sorted(utterances):
        chapters[each.id.rpartition("-")[0]].append(each.audio)
    folder.mkdir(parents=True, exist_ok=True)
    for name, paths in chapters.items():
        soundfile.write(folder / f"{name}.flac", np.concatenate([read_audio(p, RATE) for p in paths]), RATE)
    options = ["--language", "en", "--format", "manifest", "--device", "auto"]
    command = ["-m", "asrkit.transcribe", teacher, str(folder), *options]
    manifest.write_bytes(
        subprocess.run([sys.executable, *command], check=True, stdout=subprocess.PIPE).stdout
    )
    return manifest


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("teacher", help="such as hf:openai/whisper-base")
    parser.add_argument("folder", type=Path, help="for the recordings, the labels and the runs")
    parser.add_argument("--corpus-dir", type=Path, default=Path("corpora"))
    args, overrides = parser.parse_known_args()
    cli.take_over_process()
    train, dev, _ = hold_out(load_corpus("librispeech_mini", args.corpus_dir)["train"])
    labelled = [
        f"data.{name}={label(args.teacher, utterances, args.folder / name)}"
        for name, utterances in (("train", train), ("dev", dev))
    ]
    overrides = ["recipe=librispeech_mini_quick", f"corpus_dir={args.corpus_dir}", *overrides]
    lines = ["| Labels | Greedy errors, % | WER with the LM |", "|---|--:|--:|"]
    for name, more in ("teacher", [*labelled, "data.language=en"]), ("true", []):
        run = Run.train(*overrides, *more, f"run_dir={args.folder / name}")
        greedy, beam = (row["wer"] for row in run.results if row["set"] == "test")
        lines.append(f"| {name} | {greedy:.2f} | {beam:.2f} |")
    print("\n".join(lines))


if __name__ == "__main__":
    main()
