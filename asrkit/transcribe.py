"""Transcribe recordings, folders of them, or raw audio on standard input."""

import argparse
from pathlib import Path

from asrkit import cli
from asrkit.config.schema import HUB
from asrkit.inference.options import load_model, parse_with_shared_options
from asrkit.inference.rendering import ANNOTATIONS, FORMATS


def main() -> None:
    parser = argparse.ArgumentParser(prog="asrkit transcribe", description=__doc__)
    add = parser.add_argument
    add("model", metavar="MODEL", help="a run folder, its model/, an export, or hf:NAME")
    add("audio", metavar="AUDIO", type=Path, nargs="+", help="files, folders, or - for raw 16-bit mono")
    add("--format", choices=FORMATS, default="text")
    add("--stream", action="store_true", help="recognise in chunks of 100 ms; needs model=streaming")
    add("--rate", type=int, default=16000, help="the sample rate of standard input (default: 16000)")
    add("--greedy", action="store_true", help="skip the search and the LM")
    add("--adapt", action="store_true", help="first adapt a run's model to the speaker of all the files")
    add("--one-pass", action="store_true", help="skip the second pass, if the model has a neural LM")
    add("--beam", type=int, metavar="N", help="the width of the search")
    add("--hotword", action="append", default=[], metavar="WORD", help="favour a word; may be repeated")
    add("--hotword-bonus", type=float, metavar="X", help="how strongly, as a natural logarithm")
    add("--grammar", type=Path, metavar="FILE", help="allow only these sentences: JSGF, or one a line")
    add("--tolerance", type=float, default=1.0, metavar="X", help="the lower, the more a grammar rejects")
    add("--nbest", type=int, default=1, metavar="N", help="list alternatives, with --format json")
    args = parse_with_shared_options(parser)
    if args.nbest < 1 or (args.nbest > 1 and (args.stream or args.format != "json")):
        parser.error("--nbest takes a positive number, needs --format json, and does not go with --stream")
    if args.tolerance != 1 and not args.grammar:
        parser.error("--tolerance needs --grammar")
    searches = args.beam or args.hotword or args.hotword_bonus or args.grammar or args.nbest > 1
    if args.model.startswith(HUB) and (searches or args.stream or args.adapt):
        parser.error(f"an {HUB} model has no --stream, --adapt, --beam, --hotword, --grammar or --nbest")

    with cli.command():
        from asrkit.inference.jobs import plan
        from asrkit.inference.transcribing import STDIN, transcribe_jobs

        if STDIN in args.audio and (args.channel or args.adapt or args.format in ANNOTATIONS):
            parser.error(
                f"--channel, --adapt and the formats {', '.join(ANNOTATIONS)} need a file, not standard input"
            )
        jobs = plan(args.audio, args.format, args.output_dir, args.channel)
        recognizer = load_model(
            args,
            greedy=args.greedy,
            beam=args.beam,
            one_pass=args.one_pass,
            hotwords=args.hotword,
            hotword_bonus=args.hotword_bonus,
            grammar=args.grammar,
            tolerance=args.tolerance,
        )
        if args.adapt:
            from asrkit.pipeline.speakers import adapt_to_jobs

            recognizer = adapt_to_jobs(recognizer, Path(args.model).expanduser(), jobs, args.device)
        transcribe_jobs(recognizer, jobs, args)


if __name__ == "__main__":
    main()
