"""Find the times of a known transcript's words and utterances, in a recording of any length."""

import argparse
from pathlib import Path

from asrkit import cli
from asrkit.inference.options import load_model, parse_with_shared_options
from asrkit.inference.rendering import FORMATS


def main() -> None:
    parser = argparse.ArgumentParser(prog="asrkit align", description=__doc__)
    add = parser.add_argument
    add("model", metavar="MODEL", help="a run folder, its model/, an export, or hf:NAME")
    add("audio", metavar="AUDIO", type=Path, help="a recording, or a folder of them")
    add("transcript", metavar="TRANSCRIPT", nargs="?", help="a text file (default: the .txt beside AUDIO)")
    add("--text", metavar="WORDS", help="the words themselves, in place of TRANSCRIPT")
    add("--format", choices=[kind for kind in FORMATS if kind != "text"], default="ctm")
    add("--verbatim", action="store_true", help="the transcript is exact: place every word, skip no speech")
    args = parse_with_shared_options(parser)
    if args.transcript is not None and args.text is not None:
        parser.error("give TRANSCRIPT or --text, not both")

    with cli.command():
        from asrkit.inference.aligning import align_jobs, read_transcript
        from asrkit.inference.jobs import plan

        jobs = plan([args.audio], args.format, args.output_dir, args.channel)
        text = args.text if args.transcript is None else read_transcript(args.transcript)
        if len(jobs) > 1 and text is not None:
            parser.error("a folder's transcripts are the .txt files beside its recordings; name no other")
        align_jobs(load_model(args, greedy=True), jobs, args, text)


if __name__ == "__main__":
    main()
