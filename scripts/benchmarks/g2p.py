"""Errors and CPU time of the pronunciation model on every twentieth word of a lexicon, held out."""

import argparse
import time
from pathlib import Path

import jiwer

from asrkit.tokenizer.g2p import learn_g2p
from asrkit.tokenizer.lexicon import read_lexicon


def phone_errors(reference: str, guess: str) -> int:
    counts = jiwer.process_words(reference, guess)
    return counts.substitutions + counts.deletions + counts.insertions


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lexicon", type=Path)
    lexicon = read_lexicon(parser.parse_args().lexicon, "basic")
    held_out = {word: lexicon.pop(word) for word in sorted(lexicon)[::20]}
    learn_g2p({"a": ["A"]}).pronounce("a")  # compiles

    start = time.process_time()
    model = learn_g2p(lexicon)
    learnt = time.process_time()
    guesses = {word: model.pronounce(word) for word in held_out}
    rate = len(guesses) / (time.process_time() - learnt)

    nearest = [
        min((phone_errors(option, guesses[word]), len(option.split())) for option in options)
        for word, options in held_out.items()
    ]
    phone_rate = 100 * sum(errors for errors, _ in nearest) / sum(length for _, length in nearest)
    word_rate = 100 * sum(errors > 0 for errors, _ in nearest) / len(nearest)
    print("| Words learnt | Held out | Phone errors | Wrong words | Learning | Words a second |")
    print("|---|---|---|---|---|---|")
    print(
        f"| {len(lexicon):,} | {len(held_out):,} | {phone_rate:.1f}% | {word_rate:.1f}% "
        f"| {learnt - start:.1f} s | {rate:,.0f} |"
    )


if __name__ == "__main__":
    main()
