"""`asrkit COMMAND` is `python -m asrkit.COMMAND`."""

import argparse
import sys
from importlib import import_module

from asrkit import __version__

COMMANDS = {
    "train": "prepare a corpus, train, decode and report",
    "decode": "decode a finished run again",
    "transcribe": "turn audio into text or subtitles",
    "align": "find the word times of a known transcript",
    "score": "give the WER of any two transcript files",
    "compare": "say whether runs really differ",
    "lm": "estimate an n-gram language model",
    "export": "write a model that runs without PyTorch",
    "serve": "recognise live audio over WebSockets, as Vosk's server does",
}


def main() -> None:
    listing = "\n".join(f"  {name:12}{purpose}" for name, purpose in COMMANDS.items())
    parser = argparse.ArgumentParser(
        "asrkit", epilog=listing, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--version", action="version", version=__version__)
    parser.add_argument("command", choices=COMMANDS, metavar="COMMAND")
    command = parser.parse_args(sys.argv[1:2]).command
    sys.argv[:2] = [f"asrkit {command}"]
    import_module(f"asrkit.{command}").main()


if __name__ == "__main__":
    main()
