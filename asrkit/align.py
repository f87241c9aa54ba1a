"""Find the time of each word of a known transcript."""

import argparse
import os
import re
from pathlib import Path

from asrkit import cli
from asrkit.files import read_lines
from asrkit.inference.rendering import FORMATS, render


def main() -> None:
    parser = argparse.ArgumentParser(prog="asrkit align", description=__doc__)
    parser.add_argument("model", metavar="MODEL", help="a run folder, its model/ or an export")
    parser.add_argument("audio", metavar="AUDIO", type=Path)
    parser.add_argument("transcript", metavar="TRANSCRIPT", help="a text file, or the words in quotes")
    parser.add_argument("--format", choices=[kind for kind in FORMATS if kind != "text"], default="ctm")
    args = parser.parse_args()

    with cli.command():
        from asrkit.inference.alignment import align
        from asrkit.inference.recognizer import Recognizer

        text = args.transcript
        # A mistyped file name must fail, not be aligned as words. Path.exists raises on a long sentence.
        if os.path.exists(text) or re.search(r"^\S*/\S*$|\.(txt|lab)$", text, re.IGNORECASE):  # noqa: PTH110
            text = " ".join(read_lines(Path(text)))
        transcript = align(Recognizer.load(args.model, greedy=True), args.audio, text)
        print(*render(args.format, str(args.audio), [transcript]), sep="", end="")


if __name__ == "__main__":
    main()
