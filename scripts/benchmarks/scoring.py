"""Time scoring against jiwer, sclite and Kaldi, on two transcript files or on made-up ones."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from asrkit.scoring.edits import error_rates
from asrkit.scoring.from_files import score_files
from asrkit.scoring.transcripts import write_trn


def made_up(utterances: int = 2620) -> tuple[list[str], list[str]]:
    """About the size of LibriSpeech's test-clean, with a fifth of the words replaced."""
    random = np.random.default_rng(0)
    words = np.array(["".join(random.choice(list("etaoinshrd"), random.integers(2, 8))) for _ in range(5000)])
    said = [random.choice(words, random.integers(3, 38)) for _ in range(utterances)]
    heard = [np.where(random.random(len(each)) < 0.2, random.choice(words, len(each)), each) for each in said]
    return list(map(" ".join, said)), list(map(" ".join, heard))


def cpu_seconds(job: Callable[[], object], repeats: int = 3) -> float:
    """The mean, child processes included."""
    start = sum(os.times()[:4])
    for _ in range(repeats):
        job()
    return (sum(os.times()[:4]) - start) / repeats


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="*", metavar="REF HYP")
    files = parser.parse_args().files
    scores = score_files(*files) if files else None
    references, hypotheses = (list(scores.references), list(scores.hypotheses)) if scores else made_up()
    print(f"{len(references):,} utterances\n\n| Job | Program | CPU seconds |\n|---|---|--:|")

    ours = cpu_seconds(lambda: error_rates(references, hypotheses), 20)
    print(f"| WER and CER, in process | asrkit | {ours:.3f} |")
    try:
        import jiwer

        theirs = cpu_seconds(lambda: (jiwer.wer(references, hypotheses), jiwer.cer(references, hypotheses)))
        print(f"| WER and CER, in process | jiwer | {theirs:.3f} |")
    except ImportError:
        print("| WER and CER, in process | jiwer | not installed |")

    sclite = "sctk sclite -r ref.trn trn -h hyp.trn trn -i rm -o sum pralign dtl stdout"
    commands = [
        (
            "WER, CER, intervals and details",
            "asrkit",
            [sys.executable, "-m", "asrkit.score", "ref", "hyp", "--all"],
        ),
        ("WER and details", "sclite", sclite.split()),
        (
            "WER and its interval",
            "Kaldi",
            ["compute-wer-bootci", "--replications=2000", "ark:ref", "ark:hyp"],
        ),
    ]
    with tempfile.TemporaryDirectory() as folder:
        ids = [f"s{number // 50:05}-{number:07}" for number in range(len(references))]
        for name, texts in ("ref", references), ("hyp", hypotheses):
            write_trn(Path(folder, f"{name}.trn"), ids, texts)
            Path(folder, name).write_text("".join(map("{} {}\n".format, ids, texts)), encoding="utf-8")
        for job, program, command in commands:
            run = partial(subprocess.run, command, cwd=folder, capture_output=True, check=True)
            seconds = f"{cpu_seconds(run):.3f}" if shutil.which(command[0]) else "not on PATH"
            print(f"| {job}, as a command | {program} | {seconds} |")


if __name__ == "__main__":
    main()
