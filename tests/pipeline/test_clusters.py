"""Sweeps through submitit: on this machine, and on a Slurm whose commands are shell scripts."""

import os
import signal
import subprocess
import sys
import time

import psutil
import pytest
import torch
from safetensors.torch import load_file

SWEEP = [sys.executable, "-m", "asrkit.train", "-m"]


def job_of(sweep, run_dir):
    """The process that trains, once it has written a checkpoint."""
    while not list(run_dir.glob("*/*/checkpoints/last.pt")):
        assert sweep.poll() is None
        time.sleep(0.005)
    children = psutil.Process(sweep.pid).children(recursive=True)
    return next(child for child in children if "submitit.core._submit" in child.cmdline())


def test_a_job_that_runs_out_of_time_is_requeued_and_resumes(command, tiny, tmp_path):
    arguments = [*tiny, "trainer.epochs=30"]
    sweep = subprocess.Popen(
        [*SWEEP, *arguments, "hydra/launcher=submitit_local", f"run_dir={tmp_path}/sweep"]
    )
    job_of(sweep, tmp_path / "sweep").send_signal(signal.SIGUSR2)  # what the launcher sends as time runs out
    assert sweep.wait(600) == 0
    [log] = tmp_path.glob("sweep/*/*/train.log")
    assert log.read_text().count("Resuming") == 1
    command("train", *arguments, f"run_dir={tmp_path}/whole")
    weights = (load_file(run / "model/model.safetensors") for run in (log.parent, tmp_path / "whole"))
    torch.testing.assert_close(*weights, atol=0, rtol=0)


def test_the_slurm_preset_asks_for_a_gpu_cores_and_memory_and_to_be_requeued(tiny, tmp_path):
    for name, script in ("srun", "exit 1"), ("sbatch", f'cp "$1" {tmp_path}/submitted; exit 1'):
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    arguments = [
        *tiny,
        "seed=1,2",
        "hydra/launcher=slurm",
        "hydra.launcher.mem_gb=20",
        f"run_dir={tmp_path}/runs",
    ]
    subprocess.run([*SWEEP, *arguments], env=os.environ | {"PATH": f"{tmp_path}:{os.defpath}"}, timeout=600)
    asked = {line.removeprefix("#SBATCH --") for line in (tmp_path / "submitted").read_text().splitlines()}
    assert {"gpus-per-node=1", "cpus-per-task=8", "mem=20GB", "array=0-1%2"} < asked
    assert {"time=240", "signal=USR2@120", "requeue"} < asked


SHOW_GPUS = """
import os, sys, types
stages = sys.modules["asrkit.pipeline.stages"] = types.ModuleType("stages")
stages.run_stages = lambda job: print("sees", os.environ.get("CUDA_VISIBLE_DEVICES"))
"""


@pytest.mark.parametrize(("launcher", "gpus"), [("submitit_local", None), ("local", "2,3")])
def test_local_jobs_see_the_gpus_of_the_shell(launcher, gpus, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(SHOW_GPUS)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", gpus or "")
    if not gpus:
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    subprocess.run([*SWEEP, f"hydra/launcher={launcher}", f"run_dir={tmp_path}"], check=True, timeout=600)
    assert f"sees {gpus}\n" in next(tmp_path.rglob("*_log.out")).read_text()


def test_a_cluster_that_is_not_there_is_an_error(command, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SystemExit, match=r"the launcher failed.*srun"):
        command("train", "-m", "hydra/launcher=slurm", f"run_dir={tmp_path}")


def test_a_finished_run_trims_the_cache(command, tiny, tmp_path, monkeypatch):
    monkeypatch.setenv("ASRKIT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("ASRKIT_CACHE_GB", "0")
    for name, *arguments in ["train", *tiny], ["decode"]:
        command(name, *arguments, f"run_dir={tmp_path}/run")
        assert list(tmp_path.glob("cache/features*/*/??")) and not list(
            tmp_path.glob("cache/features*/*/??/*")
        )
