"""Score hypotheses against references. Each file is trn (`words (id)`) or Kaldi text (`id words`)."""

import argparse
import json
import logging
import re
from pathlib import Path
from typing import TYPE_CHECKING

from asrkit import cli
from asrkit.errors import UserError
from asrkit.text.normalizer import DEFAULT_NORMALIZER, NORMALIZERS, normalize

if TYPE_CHECKING:
    from asrkit.scoring.scores import Scores

log = logging.getLogger("asrkit.score")


def score_files(
    ref: Path, hyp: Path, normalizer: str = DEFAULT_NORMALIZER, utt2spk: Path | None = None
) -> "Scores":
    from asrkit.scoring.scores import Scores
    from asrkit.scoring.transcripts import read_transcripts

    references, hypotheses = read_transcripts(ref), read_transcripts(hyp)
    said = [normalize(text, normalizer) for text in references.values()]
    if not any(said):
        raise UserError(f"{ref}: no words to score against; a line is `some words (id)` or `id some words`")
    if unknown := [name for name in hypotheses if name not in references]:
        raise UserError(
            f"{hyp}: {len(unknown)} of its ids are not in {ref}, such as {unknown[0][:80]!r}; "
            "give both files the same ids, on lines like `some words (id)` or `id some words`"
        )
    if missing := [name for name in references if name not in hypotheses]:
        message = "%s: no hypothesis for %d of %d utterances, such as %r; their words count as deletions"
        log.warning(message, hyp, len(missing), len(references), missing[0])
    heard = [normalize(hypotheses.get(name, ""), normalizer) for name in references]
    if utt2spk:
        known = read_transcripts(utt2spk)
        speakers = [known.get(name, "") for name in references]
    else:  # sclite's rule
        speakers = [re.split("[-_]", name, maxsplit=1)[0] for name in references]
    return Scores(list(references), speakers, said, heard)


def main() -> None:
    parser = argparse.ArgumentParser(prog="asrkit score", description=__doc__)
    parser.add_argument("ref", type=Path, metavar="REF", help="what was said")
    parser.add_argument("hyp", type=Path, metavar="HYP", help="what was recognised")
    parser.add_argument("--json", action="store_true", help="print one row like those of results.json")
    parser.add_argument("--all", action="store_true", help="list every speaker and wrong utterance, not five")
    parser.add_argument("--html", type=Path, metavar="FILE", help="also write a page with the alignments")
    parser.add_argument(
        "--normalizer", choices=NORMALIZERS, default=DEFAULT_NORMALIZER, help="default: %(default)s"
    )
    parser.add_argument("--utt2spk", type=Path, metavar="FILE", help="default: an id up to its first - or _")
    args = parser.parse_args()
    with cli.command():
        from asrkit.scoring.scores import describe

        scores = score_files(args.ref, args.hyp, args.normalizer, args.utt2spk)
        row = {"set": args.ref.name, "decoder": args.hyp.name} | scores.row
        if args.html:
            from asrkit.reports.run_page import write_scores_page

            write_scores_page(args.html, row, scores, args.normalizer)
        print(json.dumps(row, indent=2) if args.json else describe(scores, None if args.all else 5).rstrip())


if __name__ == "__main__":
    main()
