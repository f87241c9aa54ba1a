"""WER and memory on an hour of joined test utterances, against the same utterances one by one.

python -m scripts.benchmarks.long_audio CORPUS_DIR MODEL...
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import soundfile

from asrkit.audio.reading import read_audio
from asrkit.data.corpora import load_corpus
from asrkit.scoring.edits import error_rates
from asrkit.store.model_folder import ModelFolder
from asrkit.text.normalizer import normalize

RATE = 16000


def transcribe(*arguments: object) -> tuple[list[str], float]:
    """The command's transcripts, and its peak resident memory in MB (as Linux counts it)."""
    command = [sys.executable, "-m", "asrkit.transcribe", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, encoding="utf-8") as process:
        assert process.stdout
        texts = [line.rpartition("\t")[2].strip() for line in process.stdout]
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("transcribing failed")
    return texts, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus_dir", type=Path)
    parser.add_argument(
        "models", type=Path, nargs="+", help="runs or exports; streamed too where they can be"
    )
    parser.add_argument("--corpus", default="librispeech_mini")
    parser.add_argument("--minutes", type=float, default=60)
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        joined, utterances = Path(scratch, "joined.wav"), []
        with soundfile.SoundFile(joined, "w", RATE, 1) as file:
            for utterance in load_corpus(args.corpus, args.corpus_dir)["test"]:
                if file.frames < args.minutes * 60 * RATE:
                    file.write(read_audio(utterance.audio, RATE))
                    utterances.append(utterance)
            print(f"{len(utterances)} utterances, {file.frames / RATE / 60:.1f} minutes, back to back.\n")
        print("| Model | Audio | WER | Relative to separate | Peak memory, MB |\n|---|---|---|---|---|")
        for model in args.models:
            info = ModelFolder(model).info
            reference = normalize(" ".join(each.text for each in utterances), info.normalizer)
            cases: dict[str, list] = {"separate": [each.audio for each in utterances], "joined": [joined]}
            if info.model.streams:
                cases["joined, streamed"] = [joined, "--stream"]
            wers = []
            for name, arguments in cases.items():
                texts, memory = transcribe(model, *arguments)
                wers.append(
                    error_rates([reference], [" ".join(texts)])[0]
                )  # one text, so that all score alike
                change = f"{wers[-1] / wers[0] - 1:+.1%}" if wers[0] else ""
                print(f"| {model.name} | {name} | {wers[-1]:.2f} | {change} | {memory:.0f} |", flush=True)


if __name__ == "__main__":
    main()
