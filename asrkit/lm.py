"""Estimate a Kneser-Ney language model from text, and write it as an ARPA file."""

import argparse
import math
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING

from asrkit import cli
from asrkit.config import LMConfig
from asrkit.config.validation import validate_lm
from asrkit.errors import UserError
from asrkit.text.normalizer import DEFAULT_NORMALIZER, NORMALIZERS

if TYPE_CHECKING:
    from asrkit.ngram.kneser_ney import Corpus
    from asrkit.ngram.model import NgramModel


def main() -> None:
    parser = argparse.ArgumentParser(prog="asrkit lm", description=__doc__)
    parser.add_argument("text", nargs="+", type=Path, help="UTF-8 text, one sentence a line, plain or .gz")
    parser.add_argument("--output", required=True, type=Path, help="the ARPA file; gzipped if named .gz")
    parser.add_argument("--order", type=int, default=LMConfig.order, help="(default: %(default)s)")
    parser.add_argument(
        "--prune", nargs="+", type=int, default=[], metavar="COUNT",
        help="for each order, drop the n-grams seen this often or less, for example 0 0 1",
    )  # fmt: skip
    parser.add_argument(
        "--heldout", type=Path, help="text to measure perplexity on (default: a sample of TEXT)"
    )
    parser.add_argument(
        "--normalizer", choices=NORMALIZERS, default=DEFAULT_NORMALIZER, help="(default: %(default)s)"
    )
    args = parser.parse_args()
    with cli.command():
        from asrkit.ngram.arpa import write_arpa
        from asrkit.ngram.kneser_ney import estimate, number_words
        from asrkit.ngram.sentences import is_spaced, read_sentences, split_unspaced

        validate_lm(LMConfig(order=args.order, prune=args.prune))
        inputs = [*args.text, *filter(None, [args.heldout])]
        if args.output.is_dir() or args.output.resolve() in [path.resolve(strict=True) for path in inputs]:
            raise UserError(f"{args.output}: is a folder or one of the inputs; name another file as --output")
        sentences = read_sentences(args.text, args.normalizer)
        sample = list(islice(sentences, 1000))
        split = str if is_spaced(sample) else split_unspaced
        heldout = list(map(split, read_sentences([args.heldout], args.normalizer))) if args.heldout else []
        corpus = number_words(map(split, chain(sample, sentences)))
        model = estimate(corpus, args.order, args.prune)
        write_arpa(model, args.output)
        print(
            f"{args.output}: " + ", ".join(f"{count:,} {n}-grams" for n, count in enumerate(model.counts, 1))
        )
        if not heldout:
            if len(sample) < 2:
                print("No perplexity: one sentence leaves none to hold out; give --heldout")
                return
            corpus, heldout = hold_out(corpus)
            model = estimate(corpus, args.order, args.prune)
        print(evaluate(model, heldout))


def hold_out(corpus: "Corpus") -> tuple["Corpus", list[str]]:
    """Take out a tenth of the sentences, at most about 2,000, evenly spread."""
    import numpy as np

    from asrkit.ngram.model import BEGIN, END

    starts, ends = np.flatnonzero(corpus.ids == BEGIN), np.flatnonzero(corpus.ids == END)
    step = max(10, len(starts) // 2000)
    kept = np.ones(len(corpus.ids), bool)
    heldout = []
    for start, end in zip(starts[1::step], ends[1::step], strict=True):
        kept[start : end + 1] = False
        heldout.append(" ".join(corpus.words[word] for word in corpus.ids[start + 1 : end]))
    return corpus._replace(ids=corpus.ids[kept]), heldout


def evaluate(model: "NgramModel", sentences: list[str]) -> str:
    """Perplexity over the known words and the sentence ends, and the share of unknown words."""
    from asrkit.ngram.backoff import score_words
    from asrkit.ngram.model import END, UNKNOWN

    numbers = {word: number for number, word in enumerate(model.words)}
    scores, total = [], 0
    for sentence in sentences:
        ids = [*(numbers.get(word, UNKNOWN) for word in sentence.split()), END]
        scores += [score for word, score in zip(ids, score_words(model, ids), strict=True) if word != UNKNOWN]
        total += len(ids)
    perplexity, words = math.exp(-sum(scores) / len(scores)), total - len(sentences)
    return (
        f"Perplexity {perplexity:.1f}, out of vocabulary {(total - len(scores)) / words:.2%} "
        f"({len(sentences):,} held-out sentences, {words:,} words)"
    )


if __name__ == "__main__":
    main()
