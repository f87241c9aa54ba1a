"""Speed of the first pass on one core, offline and streamed; the delay of a word; and the time to start.

python -m scripts.benchmarks.inference OFFLINE_RUN STREAMING_RUN CORPUS_DIR
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from asrkit import Recognizer
from asrkit.audio.reading import read_audio, read_header
from asrkit.data.corpora import load_corpus
from asrkit.inference.alignment import align
from asrkit.inference.torch_engine import TorchEngine
from asrkit.inference.transcript import TimedWord
from asrkit.onnx.graph import build_graph
from asrkit.store.model_folder import ModelFolder, write_model

CHUNK_SECONDS = 0.1


def engines(run: Path, scratch: Path) -> Iterator[tuple[str, Path]]:
    """The model and its two exports, made without the pass over dev that `asrkit.export` takes."""
    stored = ModelFolder(run)
    yield "torch", stored.path
    original = TorchEngine(stored)
    for name, int8 in (("export", False), ("export, int8", True)):
        out = Path(tempfile.mkdtemp(dir=scratch))
        graph = build_graph(original.fbank, original.model, int8).SerializeToString()
        write_model(out, stored.info, stored.tokenizer, stored.lm, graph)
        yield name, out


def times_real_time(work: Callable[[Any], Any], inputs: list[Any], seconds: float) -> tuple[str, list[Any]]:
    work(inputs[0])
    started = time.process_time()
    results = [work(each) for each in inputs]
    return f"{seconds / (time.process_time() - started):.0f}", results


def follow(recognizer: Recognizer, samples: np.ndarray) -> list[tuple[float, int, tuple[TimedWord, ...]]]:
    """After each chunk: the seconds heard, the number of final words, and all the words on show."""
    stream, size, rate = (
        recognizer.stream(),
        round(CHUNK_SECONDS * recognizer.sample_rate),
        recognizer.sample_rate,
    )
    final: tuple[TimedWord, ...] = ()
    history = []
    for start in range(0, len(samples), size):
        final += stream.accept(samples[start : start + size]).words
        history.append((min(start + size, len(samples)) / rate, len(final), final + stream.partial().words))
    final += stream.finish().words
    return [*history, (len(samples) / rate, len(final), final)]


def delays(history: list, samples: np.ndarray, aligner: Recognizer) -> Iterator[tuple[float, float]]:
    """For each word, from its end until it shows and never changes again, and until it is final.

    Ends come from the offline model: a streaming model's own times already hold some of its lag.
    """
    words = [word.text for word in history[-1][2]]
    for index, word in enumerate(
        align(aligner, samples, " ".join(words), verbatim=True).words if words else ()
    ):
        settled = history[-1][0]
        for seconds, _, shown in reversed(history):
            if not any(each.text == word.text for each in shown[max(index - 1, 0) : index + 2]):
                break
            settled = seconds
        yield settled - word.end, next(seconds for seconds, final, _ in history if final > index) - word.end


def wall_time(*arguments: object) -> float:
    def once() -> float:
        started = time.perf_counter()
        subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)
        return time.perf_counter() - started

    return min(once() for _ in range(3))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("offline_run", "streaming_run", "corpus_dir"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--corpus", default="librispeech_mini")
    parser.add_argument("--utterances", type=int, default=20, help="spread evenly over the test set")
    args = parser.parse_args()
    torch.set_num_threads(1)
    test = load_corpus(args.corpus, args.corpus_dir)["test"]
    paths = [each.audio for each in test[:: max(len(test) // args.utterances, 1)][: args.utterances]]
    seconds, aligner = (
        sum(read_header(path)[1] for path in paths),
        Recognizer.load(args.offline_run, greedy=True),
    )
    recordings = [read_audio(path, aligner.sample_rate) for path in paths]

    with tempfile.TemporaryDirectory() as scratch:
        print(f"{len(paths)} {Path(paths[0]).suffix} files, {seconds:.0f} s; speeds in times real time.\n")
        print("| Offline, file to text | Greedy | With the LM | Command on one file, s |\n|---|---|---|---|")
        for name, folder in engines(args.offline_run, Path(scratch)):
            recognizers = (Recognizer.load(folder, greedy=greedy, one_pass=True) for greedy in (True, False))
            speeds = [times_real_time(each.transcribe, paths, seconds)[0] for each in recognizers]
            start_up = wall_time("-m", "asrkit.transcribe", folder, paths[0], "--one-pass")
            print(f"| {name} | {' | '.join(speeds)} | {start_up:.2f} |")
        print(f"| a bare `import torch` | | | {wall_time('-c', 'import torch'):.2f} |\n")

        print(
            "| Streaming, 100 ms chunks | Speed | Shown after, median / 95%, ms | Final after |",
            "|---|---|---|---|",
            sep="\n",
        )
        for name, folder in engines(args.streaming_run, Path(scratch)):
            # A phone model's greedy output has no words to time.
            for greedy in (True, False) if ModelFolder(folder).tokenizer.unit == "word" else (False,):
                work = partial(follow, Recognizer.load(folder, greedy=greedy, one_pass=True))
                speed, histories = times_real_time(work, recordings, seconds)
                lags = [
                    lag for pair in zip(histories, recordings, strict=True) for lag in delays(*pair, aligner)
                ]
                cells = [f"{a:.0f} / {b:.0f}" for a, b in 1000 * np.percentile(lags, [50, 95], axis=0).T]
                print(f"| {name}, {'greedy' if greedy else 'with the LM'} | {speed} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
