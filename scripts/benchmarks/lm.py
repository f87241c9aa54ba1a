"""Time building and loading a language model, and check its ARPA file's scores with KenLM."""

import argparse
import math
import os
import resource
import tempfile
import time
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import TypeVar

from asrkit.config import LMConfig
from asrkit.decoding.lm_source import prepare_lm
from asrkit.ngram.arpa import read_arpa, write_arpa
from asrkit.ngram.backoff import score_words
from asrkit.ngram.corpus import number_words
from asrkit.ngram.kneser_ney import estimate
from asrkit.ngram.model import END, UNKNOWN
from asrkit.ngram.sentences import read_sentences

T = TypeVar("T")


def timed(label: str, work: Callable[[], T]) -> T:
    wall, cpu = time.perf_counter(), time.process_time()
    result = work()
    print(f"| {label} | {time.perf_counter() - wall:.2f} | {time.process_time() - cpu:.2f} |", flush=True)
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path)
    parser.add_argument("--order", type=int, default=3)
    parser.add_argument("--prune", nargs="+", type=int, default=[])
    args = parser.parse_args()
    sentences = list(islice(read_sentences([args.text], "basic"), 1000))
    config = LMConfig(text=str(args.text), order=args.order, prune=args.prune, transcript_weight=0)
    estimate(number_words(sentences), args.order)  # compiles

    with tempfile.TemporaryDirectory() as folder:
        os.environ["ASRKIT_CACHE"], arpa = folder, Path(folder, "model.arpa.gz")
        print("| Step | Seconds | CPU seconds |\n|---|---|---|")
        timed("asrkit: build from text", lambda: prepare_lm(config, sentences, "basic"))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
        model = timed("asrkit: load from the cache", lambda: prepare_lm(config, sentences, "basic"))
        assert model
        timed("asrkit: write gzipped ARPA", lambda: write_arpa(model, arpa))
        timed("asrkit: read it (once; then cached)", lambda: read_arpa(arpa))
        try:
            import kenlm
        except ImportError:
            peer = None
        else:
            settings = kenlm.Config()
            settings.show_progress = False
            peer = timed("KenLM: read it", lambda: kenlm.Model(str(arpa), settings))
    size = (model.grams.nbytes + model.contexts.nbytes) / 1e6
    print(f"\n{model.description}: {size:.0f} MB, built in {peak:.2f} GB of memory.")
    if peer is None:
        print("KenLM is not installed, so it was skipped.")
        return

    numbers = {word: number for number, word in enumerate(model.words)}
    differences = []
    # Reversed sentences back off at almost every word.
    for words in [line.split() for line in sentences] + [[*line.split(), "é0é"][::-1] for line in sentences]:
        ours = score_words(model, [*(numbers.get(word, UNKNOWN) for word in words), END])
        theirs = peer.full_scores(" ".join(words))
        differences += [abs(a / math.log(10) - b) for a, (b, *_) in zip(ours, theirs, strict=True)]
    print(f"KenLM's log10 scores of {len(differences):,} words differ by at most {max(differences):.1e}.")


if __name__ == "__main__":
    main()
