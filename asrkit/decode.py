"""Decode a trained run again, on other data or with another decoder or LM.

  python -m asrkit.decode run_dir=DIR data.test=PATH      score other data, as a new set
  python -m asrkit.decode run_dir=DIR decoder.beam=1000   another decoder, as new rows
  python -m asrkit.decode run_dir=DIR lm.text=FILE lm.order=4 save=true

Any key of the groups `decoder` and `lm` can be set; weights that are not set are tuned on dev when the LM
changes. save=true makes the result the model's own.
corpus_dir, device and report.audio are as in training.
"""

import argparse

from asrkit import cli


def main() -> None:
    parser = argparse.ArgumentParser(
        "asrkit.decode", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("overrides", nargs="*", metavar="key=value")
    overrides = parser.parse_args().overrides
    with cli.command():
        from asrkit.pipeline.redecode import decode_again

        decode_again(overrides)


if __name__ == "__main__":
    main()
