"""How often a grammar accepts its own sentences, other speech and other sounds, and how soon.

python -m scripts.benchmarks.grammar demo MODEL... [--sounds DIR]
python -m scripts.benchmarks.grammar an4 MODEL... --corpus-dir DIR --split train --tolerance 1 2 4
"""

import argparse
import itertools
import random
import re
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from asrkit import Recognizer
from asrkit.audio.reading import find_audio, read_audio
from asrkit.data.corpora import load_corpus
from asrkit.decoding.automaton import Automaton
from asrkit.decoding.grammar import Grammar
from asrkit.inference.transcript import Transcript
from asrkit.text.normalizer import normalize
from scripts.make_demo_corpus import GRAMMAR

RATE, CHUNK, BLOCK = 16000, 1600, 160
AFTER_SECONDS = 2


def sentences(pattern: str) -> Iterator[str]:
    parts = re.split(r"\{(\w+)\}", pattern)
    options = [
        [each for choice in GRAMMAR[part] for each in sentences(choice)] if index % 2 else [part]
        for index, part in enumerate(parts)
    ]
    return map("".join, itertools.product(*options))


def grammars(corpus: str) -> dict[str, list[Grammar]]:
    """Each of the demo's halves takes its turn, so every utterance counts once inside and once outside."""
    if corpus == "an4":
        return {"dates and numbers": [Grammar.read(Path(__file__).with_name("an4.jsgf"))]}
    kinds, mixed = GRAMMAR["command"], list(sentences("{command}"))
    random.Random(0).shuffle(mixed)
    by_kind = [[each for kind in kinds[half::2] for each in sentences(kind)] for half in (0, 1)]
    return {
        "half the kinds of command": list(map(Grammar.read, by_kind)),
        "a random half of the sentences": [Grammar.read(mixed[half::2]) for half in (0, 1)],
    }


def membership(grammar: Grammar) -> Callable[[str], bool]:
    automaton = Automaton(grammar, str.split)

    def allows(text: str) -> bool:
        try:
            return bool(automaton.follow(text.split()))
        except KeyError:
            return False

    return allows


def with_background(samples: np.ndarray) -> tuple[np.ndarray, float]:
    """The recording followed by more of its own background, and the second at which its speech ends."""
    blocks = samples[: len(samples) // BLOCK * BLOCK].reshape(-1, BLOCK)
    power = blocks.var(axis=1)
    quiet = np.argsort(power)[: max(len(power) // 20, 1)]
    end = np.flatnonzero(power >= min(max(10 * power[quiet].mean(), power.max() / 1000), power.max()))[-1] + 1
    background = blocks[np.random.default_rng(0).choice(quiet, AFTER_SECONDS * RATE // BLOCK)]
    return np.append(samples, background), end * BLOCK / RATE


def hear(recognizer: Recognizer, samples: np.ndarray) -> list[tuple[Transcript, float]]:
    """The accepted results; from a stream, each with the seconds of audio since the speech ended."""
    if not recognizer.info.model.streams:
        return [(result, np.nan)] if (result := recognizer.transcribe(samples, RATE)) else []
    (samples, end), stream = with_background(samples), recognizer.stream(RATE)
    results = [(stream.accept(samples[at : at + CHUNK]), at + CHUNK) for at in range(0, len(samples), CHUNK)]
    return [(result, at / RATE - end) for result, at in [*results, (stream.finish(), len(samples))] if result]


def share(hits: list[bool]) -> str:
    return f"{np.mean(hits):.1%} of {len(hits)}" if hits else ""


def measure(
    model: Path, tolerance: float, halves: list[Grammar], speech: list[tuple[str, np.ndarray]], sounds: list
) -> list[str]:
    right, wrong, others, noises, delays = [], [], [], [], []
    for half, grammar in enumerate(halves):
        recognizer, allows = Recognizer.load(model, grammar=grammar, tolerance=tolerance), membership(grammar)
        for text, samples in speech:
            results = hear(recognizer, samples)
            if allows(text):
                right.append([each.text for each, _ in results] == [text])
                wrong.append(bool(results) and not right[-1])
                delays += [results[0][1]] if right[-1] and recognizer.info.model.streams else []
            else:
                others.append(bool(results))
        noises += [bool(hear(recognizer, samples)) for samples in sounds[half :: len(halves)]]
    delay = "{:.0f}, {:.0f}".format(*1000 * np.percentile(delays, [50, 95])) if delays else ""
    return [*map(share, (right, wrong, others, noises)), delay]


def compile_milliseconds(model: Path, speech: list[tuple[str, np.ndarray]]) -> float:
    """The median CPU time for a thousand phrases of five of the corpus's words."""
    words, choices = sorted({word for text, _ in speech for word in text.split()}), random.Random(0)
    recognizer = Recognizer.load(model, grammar=words)
    times = []
    for _ in range(5):
        phrases = [" ".join(choices.choices(words, k=5)) for _ in range(1000)]
        started = time.process_time()
        recognizer._decoder_for(phrases)
        times.append(time.process_time() - started)
    return 1000 * float(np.median(times))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus", choices=("demo", "an4"))
    parser.add_argument("models", type=Path, nargs="+", help="those that can stream are streamed")
    parser.add_argument("--corpus-dir", type=Path, default=Path())
    parser.add_argument("--split", default="test", help="choose a tolerance on another than test")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="use every Nth utterance")
    parser.add_argument("--tolerance", type=float, nargs="+", default=[1.0])
    parser.add_argument(
        "--sounds", type=Path, metavar="DIR", help="recordings without speech, such as ESC-10"
    )
    args = parser.parse_args()

    utterances = load_corpus(args.corpus, args.corpus_dir)[args.split][:: args.every]
    speech = [(normalize(each.text), read_audio(each.audio, RATE)) for each in utterances]
    sounds = [read_audio(path, RATE) for path in (find_audio(args.sounds) if args.sounds else ())]
    columns = "Own sentences right | Own sentences misheard | Other speech accepted | Sounds accepted"
    print(f"| Model | Grammar | Tolerance | {columns} | Delay, ms: median, 95% |\n|---|---|{'--:|' * 6}")
    for model, (name, halves), tolerance in itertools.product(
        args.models, grammars(args.corpus).items(), args.tolerance
    ):
        cells = [model.name, name, f"{tolerance:g}", *measure(model, tolerance, halves, speech, sounds)]
        print(f"| {' | '.join(cells)} |", flush=True)
    print(
        f"\nA thousand phrases compile in {compile_milliseconds(args.models[0], speech):.0f} ms of CPU time."
    )


if __name__ == "__main__":
    main()
