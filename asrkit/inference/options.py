"""The options that `transcribe` and `align` share, and the model that they name."""

import os
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from asrkit.config.schema import DEVICES, HUB
from asrkit.inference.rendering import ANNOTATIONS

if TYPE_CHECKING:
    from asrkit.inference.recognizer import Recognizer
    from asrkit.inference.teachers.ctc import CtcTeacher
    from asrkit.inference.teachers.whisper import WhisperTeacher

    Model = Recognizer | CtcTeacher | WhisperTeacher


def parse_with_shared_options(parser: ArgumentParser) -> Namespace:
    add = parser.add_argument
    add("--output-dir", type=Path, metavar="DIR", help="write a file for each recording here")
    add("--channel", type=int, metavar="N", help="use one channel, counted from 0 (default: mix them)")
    add("--min-score", type=float, default=0.0, metavar="X", help="leave out utterances that score below X")
    add("--language", metavar="CODE", help="of the speech, such as en, for an hf: model")
    add("--device", choices=DEVICES, default="cpu", help="where the model computes (default: cpu)")
    args = parser.parse_intermixed_args()
    if args.min_score and not (0 < args.min_score <= 1 and args.format in ANNOTATIONS):
        parser.error(
            f"--min-score lies between 0 and 1, and needs one of the formats {', '.join(ANNOTATIONS)}"
        )
    if args.language and not args.model.startswith(HUB):
        parser.error(f"--language is for {HUB} models; ours know their own")
    return args


def load_model(args: Namespace, **decoding: Any) -> "Model":
    """MODEL, which is one of ours with these options for its decoder, or a teacher."""
    if not args.model.startswith(HUB):
        from asrkit.inference.recognizer import Recognizer

        return Recognizer.load(args.model, device=args.device, **decoding)
    from asrkit.inference.teachers import load_teacher

    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")  # its advice is for programmers
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    return load_teacher(args.model.removeprefix(HUB), args.language, args.device)
