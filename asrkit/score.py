"""Score hypotheses against references: trn, Kaldi text, CSV, TSV, STM, CTM or what transcribe writes."""

import argparse
import json
from pathlib import Path

from asrkit import cli
from asrkit.text.normalizer import DEFAULT_NORMALIZER, NORMALIZERS, text_rules


def main() -> None:
    parser = argparse.ArgumentParser(prog="asrkit score", description=__doc__)
    add = parser.add_argument
    add("ref", type=Path, metavar="REF", help="what was said: a file, or a folder of them")
    add("hyp", type=Path, metavar="HYP", help="what was recognised")
    add("--json", action="store_true", help="print one row like those of results.json")
    add("--all", action="store_true", help="list every speaker and wrong utterance, not five")
    add("--html", type=Path, metavar="FILE", help="also write a page with the alignments")
    add("--normalizer", choices=NORMALIZERS, default=DEFAULT_NORMALIZER, help="default: %(default)s")
    add("--language", metavar="CODE", help="such as en or tr, for letter case and to spell out numbers")
    add("--utt2spk", type=Path, metavar="FILE", help="default: REF's speakers, or an id up to its - or _")
    pairing = parser.add_mutually_exclusive_group()
    for by, text in ("position", "pair lines that have no ids"), ("id", "first words are ids, even if plain"):
        pairing.add_argument(f"--by-{by}", dest="by", action="store_const", const=by, help=text)
    args = parser.parse_args()
    with cli.command():
        from asrkit.scoring.from_files import score_files
        from asrkit.scoring.scores import describe

        rules = text_rules(args.normalizer, args.language)
        scores = score_files(args.ref, args.hyp, rules, args.utt2spk, args.by)
        row = {"set": args.ref.name, "decoder": args.hyp.name} | scores.row
        if args.html:
            from asrkit.reports.run_page import write_scores_page

            write_scores_page(args.html, row, scores, rules)
        print(json.dumps(row, indent=2) if args.json else describe(scores, None if args.all else 5).rstrip())


if __name__ == "__main__":
    main()
