"""Estimate a Kneser-Ney language model from text, and write it as an ARPA file."""

import argparse
import math
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING

from asrkit import cli
from asrkit.config import LMConfig
from asrkit.config.validation import validate_lm
from asrkit.errors import UserError
from asrkit.text.normalizer import DEFAULT_NORMALIZER, NORMALIZERS, text_rules

if TYPE_CHECKING:
    from asrkit.ngram.corpus import Corpus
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
    parser.add_argument("--vocabulary", type=int, metavar="N", help="keep only the N commonest words")
    parser.add_argument(
        "--heldout", type=Path, help="text to measure perplexity on (default: a sample of TEXT)"
    )
    parser.add_argument(
        "--normalizer", choices=NORMALIZERS, default=DEFAULT_NORMALIZER, help="(default: %(default)s)"
    )
    parser.add_argument("--language", help="a code such as en or tr, for letter case and numbers")
    args = parser.parse_args()
    with cli.command():
        from asrkit.ngram.arpa import write_arpa
        from asrkit.ngram.corpus import commonest, number_words
        from asrkit.ngram.kneser_ney import estimate
        from asrkit.ngram.sentences import is_spaced, read_sentences, split_unspaced

        validate_lm(LMConfig(order=args.order, prune=args.prune, vocabulary=args.vocabulary))
        inputs = [*args.text, *filter(None, [args.heldout])]
        if args.output.is_dir() or args.output.resolve() in [path.resolve(strict=True) for path in inputs]:
            raise UserError(f"{args.output}: is a folder or one of the inputs; name another file as --output")
        rules = text_rules(args.normalizer, args.language)
        sentences = read_sentences(args.text, rules)
        sample = list(islice(sentences, 1000))
        split = str if is_spaced(sample) else split_unspaced
        heldout = list(map(split, read_sentences([args.heldout], rules))) if args.heldout else []
        corpus = number_words(map(split, chain(sample, sentences)))
        if args.vocabulary:
            corpus = corpus.with_words(commonest(corpus.frequencies(args.prune), args.vocabulary))
        model = estimate(corpus, args.order, args.prune)
        write_arpa(model, args.output)
        print(
            f"{args.output}: " + ", ".join(f"{count:,} {n}-grams" for n, count in enumerate(model.counts, 1))
        )
        if not heldout:
            if len(sample) < 2:
                print("No perplexity: one sentence leaves none to hold out; give --heldout")
                return
            del model  # two at once would double the memory
            corpus, heldout = hold_out(corpus)
            model = estimate(corpus, args.order, args.prune)
        print(evaluate(model, heldout))


def hold_out(corpus: "Corpus") -> tuple["Corpus", list[str]]:
    """Take out a tenth of the sentences, at most about 2,000, evenly spread."""
    import numpy as np

    from asrkit.ngram.corpus import Corpus
    from asrkit.ngram.model import BEGIN, END

    step, heldout = max(10, corpus.counts[BEGIN] // 2000), []

    def rest() -> Iterator[np.ndarray]:
        passed = 0
        for ids in corpus.chunks():
            spans = np.column_stack([np.flatnonzero(ids == BEGIN), np.flatnonzero(ids == END)])
            kept = np.ones(len(ids), bool)
            for start, end in spans[(1 - passed) % step :: step]:
                kept[start : end + 1] = False
                heldout.append(" ".join(corpus.words[word] for word in ids[start + 1 : end]))
            passed += len(spans)
            yield ids[kept]

    return Corpus(rest(), corpus.words), heldout


def evaluate(model: "NgramModel", sentences: list[str]) -> str:
    """Perplexity over the known words and the sentence ends, and the share of unknown words."""
    from asrkit.ngram.backoff import score_sentences

    scores, words = score_sentences(model, sentences), sum(len(sentence.split()) for sentence in sentences)
    perplexity, unknown = math.exp(-sum(scores) / len(scores)), words + len(sentences) - len(scores)
    return (
        f"Perplexity {perplexity:.1f}, out of vocabulary {unknown / words:.2%} "
        f"({len(sentences):,} held-out sentences, {words:,} words)"
    )


if __name__ == "__main__":
    main()
