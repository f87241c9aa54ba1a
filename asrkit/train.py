"""Prepare a corpus, train a model, decode and report; with -m, for every job of a sweep."""

import argparse
import sys

from asrkit import cli


def main() -> None:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--multirun", "-m", action="store_true")
    parser.add_argument("--config-dir", "-cd")
    parser.add_argument("--select")
    arguments, hydra_flags = parser.parse_known_intermixed_args()
    with cli.command():
        if hydra_flags:  # --help, --cfg and the like: Hydra answers, and nothing runs
            import hydra

            from asrkit.config.overrides import CONF_DIR

            refusal = f"error: {hydra_flags[0]} is not supported; see --help"
            hydra.main(str(CONF_DIR), "config", version_base="1.3")(lambda _: sys.exit(refusal))()
            return
        from asrkit.pipeline.run import Run

        if arguments.multirun:
            Run.sweep(*arguments.overrides, config_dir=arguments.config_dir, select=arguments.select)
        elif arguments.select:
            sys.exit("error: --select chooses among the runs of a sweep; add -m and several values")
        else:
            Run.train(*arguments.overrides, config_dir=arguments.config_dir)


if __name__ == "__main__":
    main()
