"""Prepare a corpus, train a model, decode and report; with -m, for every job of a sweep."""

import argparse
import logging
import os
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import hydra
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import DictConfig

from asrkit import cli
from asrkit.config import Config
from asrkit.errors import UserError
from asrkit.overrides import CONF_DIR, compose_config, config_errors, name_after, quote_paths, to_typed
from asrkit.validation import validate

log = logging.getLogger("asrkit.train")

UNFINISHED = ".unfinished"  # marks a sweep's job until it succeeds, under whichever launcher


def main() -> None:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--multirun", "-m", action="store_true")
    parser.add_argument("--config-dir", "-cd")
    arguments, hydra_flags = parser.parse_known_intermixed_args()
    with cli.command():
        if hydra_flags:  # --help, --cfg and the like: Hydra answers, and nothing runs
            _hydra_main(lambda _: sys.exit(f"error: {hydra_flags[0]} is not supported; see --help"))
            return
        overrides = quote_paths(arguments.overrides)
        with config_errors():
            [jobs] = BasicSweeper.split_arguments(OverridesParser.create().parse_overrides(overrides), None)
        # Every job is checked before the first one starts.
        composed = [compose_config("config", job, arguments.config_dir) for job in jobs]
        configs = [_job_config(settings, arguments.multirun) for settings in composed]
        if arguments.multirun:
            _sweep(configs, overrides, arguments.config_dir)
        elif len(jobs) > 1:
            raise UserError(
                "commas make a sweep: add -m to run one, or put a list in brackets, as in key=[a,b]"
            )
        else:
            from asrkit.pipeline import run

            run(configs[0], ["python", "-m", "asrkit.train", *sys.argv[1:]])


def _job_config(settings: DictConfig, in_sweep: bool) -> Config:
    config = replace(to_typed(Config, settings), recipe=settings.hydra.runtime.choices.recipe)
    validate(config)
    if config.run_dir and not in_sweep:
        return replace(config, run_dir=str(Path(config.run_dir).expanduser()))
    run_dir = Path(config.run_dir or "exp", config.recipe, name_after(settings.hydra.overrides.task))
    return replace(config, run_dir=str(run_dir.expanduser()))


def _sweep(configs: list[Config], overrides: list[str], config_dir: str | None) -> None:
    run_dirs = [Path(config.run_dir or "").absolute() for config in configs]
    root = Path(os.path.commonpath([run_dir.parent for run_dir in run_dirs]))
    flags = ["--config-dir", config_dir] if config_dir else []

    def job(settings: DictConfig) -> None:
        from asrkit.pipeline import run

        own = HydraConfig.get()
        config = configs[own.job.num]
        if own.runtime.choices["hydra/launcher"] == "submitit_local" and not config.trainer.threads:
            # That launcher starts all jobs at once on this machine. Joblib divides the threads itself.
            config.trainer.threads = max((os.cpu_count() or 1) // len(configs), 1)
        try:
            with cli.command():
                run(config, ["python", "-m", "asrkit.train", *flags, *own.overrides.task])
            (run_dirs[own.job.num] / UNFINISHED).unlink(missing_ok=True)
        except SystemExit as stop:
            if isinstance(stop.code, int):
                raise KeyboardInterrupt from None
            log.error("%s: %s", config.run_dir, stop.code)
        except Exception:
            log.exception("%s failed", config.run_dir)

    for run_dir in run_dirs:
        run_dir.mkdir(parents=True, exist_ok=True)
        (run_dir / UNFINISHED).touch()
    sys.argv[1:] = ["-m", *flags, f"hydra.sweep.dir='{root / '.hydra'}'", *overrides]
    _hydra_main(job)
    failed = [str(run_dir) for run_dir in run_dirs if (run_dir / UNFINISHED).exists()]
    if any((run_dir / "results.json").exists() for run_dir in run_dirs):
        from asrkit.reports.comparison import compare_runs

        compare_runs(run_dirs, root / "comparison")
    if failed:
        raise UserError(
            f"{len(failed)} of {len(run_dirs)} jobs failed; repeat the command to retry: {' '.join(failed)}"
        )


def _hydra_main(task: Callable[[DictConfig], None]) -> None:
    hydra.main(str(CONF_DIR), "config", version_base="1.3")(task)()


if __name__ == "__main__":
    main()
