"""Several runs from one command, and their comparison."""

import logging
import os
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from asrkit import cli
from asrkit.config.identity import INCIDENTAL_KEYS, effective_settings
from asrkit.config.keys import flatten, values_of
from asrkit.config.overrides import Job, launch
from asrkit.errors import UserError
from asrkit.reports.selection import selected_keys
from asrkit.store.run_folder import RunFolder

log = logging.getLogger(__name__)


def sweep(jobs: list[Job], overrides: Sequence[str], config_dir: str | None, select: str | None) -> list[str]:
    """Train the jobs that the overrides stand for, and return each one's folder.

    Jobs that mean the same share one run. A job that fails does not stop the rest.
    """
    if select:
        _check_selection(jobs, select)
    firsts = _first_alike(jobs)
    folders = {number: RunFolder(Path(jobs[number].config.run_dir or "").absolute()) for number in firsts}
    root = Path(os.path.commonpath([folder.path.parent for folder in folders.values()]))
    parent, gpus = os.getpid(), os.environ.get("CUDA_VISIBLE_DEVICES")

    def run_job(number: int, launcher: str) -> None:
        if number not in folders:
            return
        job = jobs[number]
        if os.getpid() != parent:
            cli.take_over_process()
        local = launcher in ("local", "submitit_local")
        if local and not os.environ["CUDA_VISIBLE_DEVICES"]:  # submitit has hidden them
            del os.environ["CUDA_VISIBLE_DEVICES"]
            os.environ.update({} if gpus is None else {"CUDA_VISIBLE_DEVICES": gpus})
        from asrkit.pipeline.stages import run_stages

        if local and not job.config.trainer.threads:
            # That launcher starts all jobs at once on this machine. Joblib divides the threads itself.
            job.config.trainer.threads = max((os.cpu_count() or 1) // len(folders), 1)
        try:
            run_stages(job)
            folders[number].unfinished_mark.unlink(missing_ok=True)
        except (UserError, OSError) as error:
            log.error("%s: error: %s", job.config.run_dir, error)
        except Exception:
            log.exception("%s failed", job.config.run_dir)

    for folder in folders.values():
        folder.path.mkdir(parents=True, exist_ok=True)
        folder.unfinished_mark.touch()
    try:
        launch(run_job, overrides, config_dir, root / ".hydra")
    except RuntimeError as error:  # a job was refused, or killed as for lack of memory
        raise UserError(f"the launcher failed, and other jobs may still be running: {error}") from None
    if any(folder.results() for folder in folders.values()):
        from asrkit.reports.comparison import compare_runs

        compare_runs([folder.path for folder in folders.values()], root / "comparison", select=select)
    if failed := [str(folder.path) for folder in folders.values() if folder.unfinished_mark.exists()]:
        raise UserError(
            f"{len(failed)} of {len(folders)} jobs failed; repeat the command to retry: {' '.join(failed)}"
        )
    return [jobs[number].config.run_dir or "" for number in firsts]


def _first_alike(jobs: list[Job]) -> list[int]:
    """For each job, the first one that differs from it only in settings that have no effect."""
    meanings = [
        effective_settings(job.config)
        | {name: value for name, value in values_of(job.config).items() if name in INCIDENTAL_KEYS}
        | {"run_dir": None}
        for job in jobs
    ]
    return [meanings.index(meaning) for meaning in meanings]


def _check_selection(jobs: list[Job], select: str) -> None:
    """A mistake should show before the hours of training, not after them."""
    settings = [flatten(asdict(job.config)) for job in jobs]
    keys = selected_keys(select, [key for each in settings for key in each])
    if not any(each.get(key) != settings[0].get(key) for each in settings for key in keys):
        raise UserError(
            f"--select {select}: every job has the same value; give several, as in dropout.p=0.1,0.2"
        )
