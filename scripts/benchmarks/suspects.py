"""Spoil a twentieth of a corpus's training transcripts, train, and count how many lead suspects.csv.

Further arguments go to asrkit.train.
"""

import argparse
import csv
import json
from collections import Counter
from pathlib import Path

import numpy as np

from asrkit import Run, cli
from asrkit.data.corpora import load_corpus
from asrkit.data.sets import hold_out

SPOILT, TOP = 0.05, 0.07
KINDS = "swapped", "halved", "a fifth of the words replaced"


def spoil(kind: str, words: list[str], texts: list[str], rng: np.random.Generator) -> list[str]:
    if kind == "swapped":
        return texts[rng.integers(len(texts))].split()
    if kind == "halved":
        return words[: -(-len(words) // 2)]
    places = rng.choice(len(words), -(-len(words) // 5), replace=False)
    return [rng.choice(" ".join(texts).split()) if n in places else word for n, word in enumerate(words)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", help="such as an4 or librispeech_mini")
    parser.add_argument("folder", type=Path, help="for the manifests and the run")
    parser.add_argument("--corpus-dir", type=Path, default=Path("corpora"))
    args, overrides = parser.parse_known_args()
    cli.take_over_process()
    train, dev, _ = hold_out(load_corpus(args.corpus, args.corpus_dir)["train"])
    rng, texts = np.random.default_rng(0), [each.text for each in train]
    spoilt: dict[str, str] = {}
    for index in rng.permutation(len(train)):
        kind, words = KINDS[len(spoilt) % len(KINDS)], texts[index].split()
        if len(spoilt) < SPOILT * len(train) and (wrong := spoil(kind, words, texts, rng)) != words:
            train[index], spoilt[train[index].id] = train[index]._replace(text=" ".join(wrong)), kind
    args.folder.mkdir(parents=True, exist_ok=True)
    for name, utterances in ("train", train), ("dev", dev):
        lines = (json.dumps(each._asdict()) + "\n" for each in utterances)
        (args.folder / f"{name}.jsonl").write_text("".join(lines))
        overrides.append(f"data.{name}={args.folder / name}.jsonl")
    run = Run.train(*overrides, f"run_dir={args.folder / 'run'}")
    with (run.path / "suspects.csv").open(encoding="utf-8") as file:
        ranked = [row["id"] for row in csv.DictReader(file)]
    found = Counter(spoilt.get(name) for name in ranked[: round(TOP * len(train))])
    missing = Counter(kind for name, kind in spoilt.items() if name not in set(ranked))
    print(f"| Fault | Utterances | In the top {TOP:.0%} | Left out by the check |\n|---|--:|--:|--:|")
    for kind, count in Counter(spoilt.values()).items():
        print(f"| {kind} | {count} | {found[kind]} | {missing[kind]} |")


if __name__ == "__main__":
    main()
