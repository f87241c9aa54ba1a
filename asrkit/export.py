"""Export a trained model to ONNX, to run without torch."""

import argparse
from pathlib import Path

from asrkit import cli


def main() -> None:
    parser = argparse.ArgumentParser(prog="asrkit export", description=__doc__)
    parser.add_argument("model", metavar="MODEL", type=Path, help="a run folder or its model/")
    parser.add_argument("out", metavar="OUT", type=Path, help="a new folder")
    parser.add_argument("--int8", action="store_true", help="quantise the weights to a quarter of their size")
    args = parser.parse_args()

    with cli.command():
        from asrkit.pipeline.exporting import export

        record = export(args.model, args.out, args.int8)
        sizes = (
            f"a graph of {record['graph_bytes'] / 1e6:.1f} MB, {record['total_bytes'] / 1e6:.1f} MB in all"
        )
        print(f"Wrote {args.out} ({sizes}) and checked it against the original in ONNX Runtime.")
        if dev := record["dev"]:
            print(
                f"Dev WER {dev['wer']:.2f}, the original's {dev['original_wer']:.2f}; "
                f"{1 / dev['real_time_factor']:.0f} times real time on one core."
            )
        else:
            print("The run's dev audio is not at hand, so WER and speed were not measured.")


if __name__ == "__main__":
    main()
