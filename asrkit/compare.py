"""Group runs into arms by their settings, and say which arms differ by more than seeds and speakers do."""

import argparse
from pathlib import Path

from asrkit import cli


def main() -> None:
    parser = argparse.ArgumentParser(prog="asrkit compare", description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+", metavar="DIR", help="searched recursively for runs")
    parser.add_argument("--baseline", metavar="ARM", help="default: dropout=none, or else the first arm")
    parser.add_argument(
        "--set", dest="set_name", metavar="NAME", help="default: test; choose settings on dev"
    )
    parser.add_argument(
        "--select", metavar="KEY", help="show each arm at its best value of KEY on dev, as in dropout.p"
    )
    parser.add_argument("--decoder", metavar="NAME", help="default: beam, if every run has it")
    parser.add_argument(
        "--metric", choices=["wer", "cer"], help="default: wer, or cer for text without spaces"
    )
    parser.add_argument(
        "--output", type=Path, metavar="DIR", help="default: comparison/ in DIR, or here for several"
    )
    parser.add_argument("--json", dest="as_json", action="store_true", help="print JSON instead of the table")
    args = parser.parse_args()
    with cli.command():
        from asrkit.reports.comparison import compare_runs

        compare_runs(**vars(args))


if __name__ == "__main__":
    main()
