"""WER, size, speed and memory of our models and of what a user might pick instead, file to text on one core.

A MODEL is one of ours, hf:NAME, or pocketsphinx (pip install pocketsphinx). Loading is not timed.
"""

import argparse
import multiprocessing
import os
import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from asrkit.audio.reading import read_audio, read_header
from asrkit.config.schema import HUB
from asrkit.data.corpora import load_corpus
from asrkit.scoring.edits import error_rates
from asrkit.text.normalizer import normalize

RATE = 16000


def load(model: str) -> tuple[Callable[[str], str], list[Path]]:
    """A function from a file to its text, and the model's files."""
    if model == "pocketsphinx":
        import pocketsphinx

        decoder = pocketsphinx.Decoder(samprate=RATE, loglevel="FATAL")

        def sphinx(path: str) -> str:
            decoder.start_utt()
            decoder.process_raw((read_audio(path, RATE) * 32767).astype("<i2").tobytes(), full_utt=True)
            decoder.end_utt()
            return decoder.hyp().hypstr if decoder.hyp() else ""

        files = [
            *Path(decoder.config["hmm"]).iterdir(),
            *(Path(decoder.config[key]) for key in ("lm", "dict")),
        ]
        return sphinx, files
    if model.startswith(HUB):
        from asrkit.inference.hub import model_folder
        from asrkit.inference.teachers import load_teacher

        teacher = load_teacher(name := model.removeprefix(HUB), "en")
        return lambda path: teacher.transcribe([read_audio(path, RATE)]).text, [*model_folder(name).iterdir()]
    from asrkit import Recognizer
    from asrkit.store.model_folder import ModelFolder

    recognizer = Recognizer.load(model)
    return lambda path: recognizer.transcribe(path).text, [*ModelFolder(Path(model)).path.iterdir()]


def measure(model: str, paths: list[str], references: list[str]) -> str:
    transcribe, files = load(model)
    transcribe(paths[0])
    start = time.process_time()
    texts = [transcribe(path) for path in paths]
    speed = sum(read_header(path)[1] for path in paths) / (time.process_time() - start)
    wer = error_rates(*([normalize(text, "standard:en") for text in each] for each in (references, texts)))[0]
    size, memory = (
        sum(file.stat().st_size for file in files),
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss,
    )
    return f"| {model} | {wer:.1f} | {size / 1e6:.0f} | {speed:.0f} | {memory / 1024:.0f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", metavar="MODEL")
    parser.add_argument("--corpus-dir", type=Path, default=Path("corpora"))
    parser.add_argument("--every", type=int, default=10, metavar="N", help="take every Nth test utterance")
    args = parser.parse_args()
    test = load_corpus("librispeech_mini", args.corpus_dir)["test"][:: args.every]
    paths, references = [each.audio for each in test], [each.text for each in test]
    print(f"{len(test)} utterances, {len(' '.join(references).split()):,} words\n")
    print("| Model | WER | Size, MB | Times real time | Memory, MB |\n|---|--:|--:|--:|--:|")
    os.environ["OMP_NUM_THREADS"] = "1"  # for torch, which an export must not import
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        for model in args.models:
            print(pool.submit(measure, model, paths, references).result(), flush=True)


if __name__ == "__main__":
    main()
