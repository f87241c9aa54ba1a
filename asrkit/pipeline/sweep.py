"""Several runs from one command, and their comparison."""

import logging
import os
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from asrkit import cli
from asrkit.config.keys import flatten
from asrkit.config.overrides import Job, launch
from asrkit.errors import UserError
from asrkit.reports.selection import selected_keys
from asrkit.store.run_folder import RunFolder

log = logging.getLogger(__name__)


def sweep(jobs: list[Job], overrides: Sequence[str], config_dir: str | None, select: str | None) -> None:
    """Train the jobs that the overrides stand for. One that fails does not stop the rest."""
    if select:
        _check_selection(jobs, select)
    folders = [RunFolder(Path(job.config.run_dir or "").absolute()) for job in jobs]
    root, parent = Path(os.path.commonpath([folder.path.parent for folder in folders])), os.getpid()
    gpus = os.environ.get("CUDA_VISIBLE_DEVICES")

    def run_job(number: int, launcher: str) -> None:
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
            job.config.trainer.threads = max((os.cpu_count() or 1) // len(jobs), 1)
        try:
            run_stages(job)
            folders[number].unfinished_mark.unlink(missing_ok=True)
        except (UserError, OSError) as error:
            log.error("%s: error: %s", job.config.run_dir, error)
        except Exception:
            log.exception("%s failed", job.config.run_dir)

    for folder in folders:
        folder.path.mkdir(parents=True, exist_ok=True)
        folder.unfinished_mark.touch()
    try:
        launch(run_job, overrides, config_dir, root / ".hydra")
    except RuntimeError as error:  # a job was refused, or killed as for lack of memory
        raise UserError(f"the launcher failed, and other jobs may still be running: {error}") from None
    if any(folder.results() for folder in folders):
        from asrkit.reports.comparison import compare_runs

        compare_runs([folder.path for folder in folders], root / "comparison", select=select)
    if failed := [str(folder.path) for folder in folders if folder.unfinished_mark.exists()]:
        raise UserError(
            f"{len(failed)} of {len(jobs)} jobs failed; repeat the command to retry: {' '.join(failed)}"
        )


def _check_selection(jobs: list[Job], select: str) -> None:
    """A mistake should show before the hours of training, not after them."""
    settings = [flatten(asdict(job.config)) for job in jobs]
    keys = selected_keys(select, [key for each in settings for key in each])
    if not any(each.get(key) != settings[0].get(key) for each in settings for key in keys):
        raise UserError(
            f"--select {select}: every job has the same value; give several, as in dropout.p=0.1,0.2"
        )
