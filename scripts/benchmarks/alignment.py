"""Aligning one long recording with a transcript that lacks some speech and holds some that was not spoken.

python -m scripts.benchmarks.alignment RUN CORPUS_DIR

The test set is joined into one recording (`--dev` takes the run's dev utterances, to choose settings on). An
utterance is right if its text is just the words whose middles lie in its span. Those come from a plain forced
alignment of each original utterance alone. ctc-segmentation, if it is installed, gets the same posteriors.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from bisect import bisect
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import soundfile

from asrkit import Recognizer
from asrkit.audio.reading import read_audio
from asrkit.data.corpora import load_corpus
from asrkit.store.model_folder import ModelFolder
from asrkit.store.results import read_decode, read_results
from asrkit.text.normalizer import normalize
from asrkit.tokenizer import WORD_START

MISSING, UNSPOKEN = 0.1, 0.05  # of the utterances, and of the transcript's lines
PEER_THRESHOLDS = (-np.inf, *np.arange(-8, 0, 0.25))
PEER_BYTES = 16 << 30  # it doubles its table until the path fits, or this would be passed

Span = tuple[float, float, str]


def damage(texts: list[str], spare: list[str], seed: int) -> tuple[list[str], list[int]]:
    """The transcript's lines, and which utterances are among them."""
    random = np.random.default_rng(seed)
    kept = sorted(random.permutation(len(texts))[round(MISSING * len(texts)) :].tolist())
    lines = [texts[index] for index in kept]
    for index in random.choice(len(spare), round(len(kept) * UNSPOKEN / (1 - UNSPOKEN)), replace=False):
        lines.insert(random.integers(len(lines) + 1), spare[index])
    return lines, kept


def word_middles(log_probs: np.ndarray, spellings: list[list[int]], mark: int) -> list[float]:
    """Each word's middle frame on the likeliest CTC path, by the textbook's search."""
    labels = np.array([label for tokens in spellings for token in tokens for label in (0, token)] + [0])
    owners = np.repeat(np.arange(len(spellings)), [2 * len(tokens) for tokens in spellings])
    leap = np.where((labels != 0) & (labels != np.roll(labels, 2)), 0, -np.inf)
    scores, steps = np.r_[-np.inf, -np.inf, 0, np.full(len(labels) - 1, -np.inf)], []
    for frame in log_probs[:, labels]:
        options = np.stack([scores[2:], scores[1:-1], scores[:-2] + leap])
        scores[2:] = options.max(0) + frame
        steps.append(options.argmax(0))
    state, frames = len(labels) - 2 + scores[-2:].argmax(), [[] for _ in spellings]
    for frame in reversed(range(len(steps))):
        if labels[state] not in (0, mark):
            frames[owners[state]].append(frame)
        state -= steps[frame][state]
    return [(own[0] + own[-1] + 1) / 2 for own in frames]


def posteriors(segments: list) -> tuple[np.ndarray, float]:
    """Log-probabilities (T, V) on one grid, and the seconds of a frame."""
    step, parts = segments[0].frame_seconds, []
    for segment in segments:
        frames = round(segment.end / step) - round(segment.start / step)
        parts.append(np.pad(segment.log_probs, ((0, frames), (0, 0)), "edge")[:frames])
    return np.concatenate(parts), step


def true_words(
    tokenizer, log_probs: np.ndarray, step: float, spans: list[Span]
) -> list[tuple[float, str, int]]:
    """The middle in seconds, the text and the utterance of every spoken word."""
    words, mark = [], tokenizer.tokens.index(WORD_START) if WORD_START in tokenizer.tokens else 0
    for number, (start, end, text) in enumerate(spans):
        first, spellings = round(start / step), [tokenizer.encode(word) for word in text.split()]
        middles = word_middles(log_probs[first : round(end / step)], spellings, mark)
        words += [((first + at) * step, word, number) for at, word in zip(middles, text.split(), strict=True)]
    return words


def judge(found: list[Span], truth: list[tuple[float, str, int]], kept: list[int]) -> tuple[float, int]:
    """The share of the words both spoken and written that lie in right utterances; the wrong utterances."""
    times, written, recovered, wrong = [word[0] for word in truth], set(kept), 0, 0
    for start, end, text in found:
        inside = truth[bisect(times, start) : bisect(times, end)]
        if text.split() == [word[1] for word in inside]:
            recovered += sum(word[2] in written for word in inside)
        else:
            wrong += 1
    return recovered / sum(word[2] in written for word in truth), wrong


def ours(*arguments: object) -> tuple[list[Span], float, float]:
    """The command's utterances, its CPU seconds on one thread, and its peak memory in MB."""
    command = [sys.executable, "-m", "asrkit.align", *map(str, arguments), "--format", "manifest"]
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as process:
        rows = [json.loads(line) for line in process.stdout]
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("aligning failed")
    spans = [(row["start"], row["start"] + row["duration"], row["text"]) for row in rows]
    return spans, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def peer(
    tokenizer, log_probs: np.ndarray, step: float, lines: list[str], skip: bool
) -> list[tuple[Span, float]]:
    """ctc-segmentation's span and score for each line. `skip` is its option for untranscribed speech."""
    import ctc_segmentation as ctc

    config = ctc.CtcSegmentationParameters(
        char_list=tokenizer.tokens, index_duration=step, blank_transition_cost_zero=skip
    )
    labels, firsts = ctc.prepare_token_list(config, [np.array(tokenizer.encode(line)) for line in lines])
    config.max_window_size = min(config.max_window_size, PEER_BYTES // (4 * len(labels)))
    timings, probabilities, _ = ctc.ctc_segmentation(config, log_probs, labels)
    found = ctc.determine_utterance_segments(config, firsts, probabilities, timings, lines)
    return [((start, end, line), score) for (start, end, score), line in zip(found, lines, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("corpus_dir", type=Path)
    parser.add_argument("--corpus", default="librispeech_mini")
    parser.add_argument("--dev", action="store_true", help="join the run's dev utterances instead")
    parser.add_argument("--one-line", action="store_true", help="give asrkit the text without line breaks")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    info, corpus = ModelFolder(args.run).info, load_corpus(args.corpus, args.corpus_dir)
    rate, utterances = info.features.sample_rate, corpus["test"]
    if args.dev:
        row = next(row for row in read_results(args.run) if row["set"] == "dev")
        ids = set(read_decode(args.run, row)[1]["id"])
        utterances = [each for each in corpus.get("dev", corpus["train"]) if each.id in ids]
    texts = [normalize(each.text, info.normalizer) for each in utterances]
    spare = sorted({normalize(each.text, info.normalizer) for each in corpus["train"]} - set(texts))
    lines, kept = damage(texts, spare, args.seed)

    with tempfile.TemporaryDirectory() as scratch:
        audio, transcript, spans = Path(scratch, "joined.wav"), Path(scratch, "joined.txt"), []
        transcript.write_text((" " if args.one_line else "\n").join(lines), encoding="utf-8")
        with soundfile.SoundFile(audio, "w", rate, 1) as file:
            for utterance, text in zip(utterances, texts, strict=True):
                start = file.frames / rate
                file.write(read_audio(utterance.audio, rate))
                spans.append((start, file.frames / rate, text))
        # First, since a child's peak memory is never counted as less than its parent's.
        found, cpu_seconds, memory = ours(args.run, audio, transcript)
        recognizer = Recognizer.load(args.run, greedy=True)
        log_probs, step = posteriors(list(recognizer.segments(audio)))
    truth, seconds = true_words(recognizer.tokenizer, log_probs, step, spans), spans[-1][1]

    def show(name: str, found: list[Span]) -> None:
        recovered, wrong = judge(found, truth, kept)
        print(f"| {name} | {recovered:.1%} | {len(found)} | {wrong} ({wrong / max(len(found), 1):.1%}) |")

    print(
        f"{seconds / 60:.1f} minutes; {len(kept)} of {len(texts)} utterances are in the transcript, ", end=""
    )
    print(f"with {len(lines) - len(kept)} lines that were not spoken.")
    print(
        f"The whole command: {seconds / cpu_seconds:.0f} times real time on one core, in {memory:.0f} MB.\n"
    )
    print("| Aligner | Words recovered | Utterances kept | Of those, wrong |\n|---|---|---|---|")
    show("asrkit", found)
    for skip in (False, True) if find_spec("ctc_segmentation") else ():
        name = f"ctc-segmentation{', blank_transition_cost_zero' * skip}"
        try:
            scored = peer(recognizer.tokenizer, log_probs, step, lines, skip)
        except (IndexError, MemoryError) as error:
            print(f"| {name} | failed: {error!r} | | |")
            continue
        cuts = {least: [span for span, score in scored if score >= least] for least in PEER_THRESHOLDS}
        show(f"{name}, all lines", cuts[-np.inf])
        # In the peer's favour, its threshold is the one that is best on this very recording.
        best = max(cuts, key=lambda least: len(cuts[least]) - 2 * judge(cuts[least], truth, kept)[1])
        show(f"{name}, score of {best} or more", cuts[best])


if __name__ == "__main__":
    main()
