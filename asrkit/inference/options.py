"""The options that `transcribe` and `align` share."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from asrkit.config.schema import DEVICES
from asrkit.inference.rendering import ANNOTATIONS


def parse_with_shared_options(parser: ArgumentParser) -> Namespace:
    add = parser.add_argument
    add("--output-dir", type=Path, metavar="DIR", help="write a file for each recording here")
    add("--channel", type=int, metavar="N", help="use one channel, counted from 0 (default: mix them)")
    add("--min-score", type=float, default=0.0, metavar="X", help="leave out utterances that score below X")
    add("--device", choices=DEVICES, default="cpu", help="where the model computes (default: cpu)")
    args = parser.parse_intermixed_args()
    if args.min_score and not (0 < args.min_score <= 1 and args.format in ANNOTATIONS):
        parser.error(
            f"--min-score lies between 0 and 1, and needs one of the formats {', '.join(ANNOTATIONS)}"
        )
    return args
