"""Train on half an hour of Mboshi (Godard et al., 2018), without and with the rest as untranscribed audio.

Further arguments go to asrkit.train.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np
import soundfile

from asrkit import Run, cli

TRANSCRIBED_SECONDS = 1800
TRANSCRIPT = ".mb.cleaned"


def write_manifest(path: Path, recordings: list[Path]) -> None:
    rows = (
        {
            "audio": str(each.absolute()),
            "text": each.with_suffix(TRANSCRIPT).read_text(encoding="utf-8").strip(),
            "speaker": each.name.partition("_")[0],
        }
        for each in recordings
    )
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


def split(corpus: Path, folder: Path) -> None:
    recordings = sorted((corpus / "train").glob("*.wav"))
    recordings = [recordings[index] for index in np.random.default_rng(0).permutation(len(recordings))]
    seconds = np.cumsum([soundfile.info(each).duration for each in recordings])
    count = np.searchsorted(seconds, TRANSCRIBED_SECONDS)
    (folder / "unlabeled").mkdir(parents=True, exist_ok=True)
    write_manifest(folder / "train.jsonl", recordings[:count])
    write_manifest(folder / "test.jsonl", sorted((corpus / "dev").glob("*.wav")))
    for each in recordings[count:]:
        if not (link := folder / "unlabeled" / each.name).exists():
            link.symlink_to(each.absolute())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="full_corpus_newsplit of mboshi-french-parallel-corpus")
    parser.add_argument("folder", type=Path, help="for the manifests and the runs")
    args, overrides = parser.parse_known_args()
    cli.take_over_process()
    split(args.corpus, args.folder)
    overrides = [f"data.{name}={args.folder / name}.jsonl" for name in ("train", "test")] + overrides
    lines = [
        "| Training | Minutes | Greedy CER | CER with the LM | WER with the LM |",
        "|---|--:|--:|--:|--:|",
    ]
    for name, more in ("transcribed", []), ("both", [f"data.unlabeled={args.folder / 'unlabeled'}"]):
        start = time.perf_counter()
        run = Run.train(*overrides, *more, f"run_dir={args.folder / name}")
        minutes = (time.perf_counter() - start) / 60
        greedy, beam = (row for row in run.results if row["set"] == "test")
        lines.append(
            f"| {name} | {minutes:.0f} | {greedy['cer']:.1f} | {beam['cer']:.1f} | {beam['wer']:.1f} |"
        )
    print("\n".join(lines))


if __name__ == "__main__":
    main()
