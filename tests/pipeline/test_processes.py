"""Runs in real processes: kills, ranks, sweeps, the shell recipes and the wheel."""

import json
import os
import signal
import subprocess
import sys
import time
import zipfile
from functools import partial
from pathlib import Path

import psutil
import pytest
import torch
from safetensors.torch import load_file

ROOT = Path(__file__).parents[2]
TRAIN = [sys.executable, "-m", "asrkit.train"]
TORCHRUN = [
    sys.executable,
    "-m",
    "torch.distributed.run",
    "--standalone",
    "--local-addr=127.0.0.1",
    "--nproc-per-node=2",
]
TWO_RANKS = [*TORCHRUN, "-m", "asrkit.train"]


def weights(run_dir):
    return load_file(run_dir / "model" / "model.safetensors")


def start_and_wait_for_a_checkpoint(arguments, run_dir):
    path = run_dir / "checkpoints/last.pt"
    before = path.stat().st_ino if path.exists() else None
    # A shell's background job ignores Ctrl-C, and its children would inherit that.
    hear_interrupts = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    process = subprocess.Popen([*arguments, f"run_dir={run_dir}"], preexec_fn=hear_interrupts)
    while not path.exists() or path.stat().st_ino == before:
        assert process.poll() is None
        time.sleep(0.005)
    return process


def test_a_run_killed_again_and_again_ends_with_the_same_weights(command, tiny, tmp_path):
    arguments = [*tiny, "augment=default", "trainer.epochs=40", "dropout=combined", "trainer.average=0.99"]
    for kill in (signal.SIGKILL, signal.SIGINT, signal.SIGTERM):
        process = start_and_wait_for_a_checkpoint([*TRAIN, *arguments], tmp_path / "broken")
        process.send_signal(kill)
        assert process.wait(120) != 0
    for name in ("broken", "whole"):
        command("train", *arguments, f"run_dir={tmp_path / name}")
    assert (tmp_path / "broken/train.log").read_text().count("Resuming") == 3
    torch.testing.assert_close(weights(tmp_path / "broken"), weights(tmp_path / "whole"), atol=0, rtol=0)


RANK = """
import joblib, os, pathlib, torch
from asrkit import train
from asrkit.training.trainer import Trainer
from asrkit.pipeline import stages
def on_all_cores(stage):
    def checked(*arguments):
        assert torch.get_num_threads() == (joblib.cpu_count() if os.environ["RANK"] == "0" else 1)
        return stage(*arguments)
    return checked
stages.prepare, stages.finish = on_all_cores(stages.prepare), on_all_cores(stages.finish)
fit = Trainer.fit
def fit_and_save(self):
    state = fit(self)
    torch.save(self.model.state_dict(), self.folder.path / f"rank{os.environ['RANK']}.pt")
    return state
Trainer.fit = fit_and_save
train.main()
threads = [path.read_text() for path in pathlib.Path("/proc/self/task").glob("*/comm")]
assert not any("gloo" in name for name in threads), threads
"""


def test_two_ranks_equal_each_other_and_one_process_with_their_batch(command, tiny, tmp_path):
    arguments = [
        *tiny,
        "augment=default",
        "dropout=combined",
        "trainer.precision=fp32",
        "trainer.batch_seconds=4",
    ]
    (tmp_path / "rank.py").write_text(RANK)
    two = [*TORCHRUN, tmp_path / "rank.py", *arguments, "trainer.accumulate=2", f"run_dir={tmp_path}/two"]
    subprocess.run(two, check=True, timeout=600)
    command("train", *arguments, "trainer.accumulate=4", f"run_dir={tmp_path}/one")
    torch.testing.assert_close(*(torch.load(tmp_path / f"two/rank{n}.pt") for n in (0, 1)), atol=0, rtol=0)
    torch.testing.assert_close(weights(tmp_path / "two"), weights(tmp_path / "one"), atol=1e-4, rtol=0)
    last = [
        json.loads((tmp_path / run / "metrics.jsonl").read_text().splitlines()[-1]) for run in ("one", "two")
    ]
    for key in ("step", "train_loss", "dev_loss", "dev_cer"):
        assert last[0][key] == pytest.approx(last[1][key], rel=1e-4)


def test_ranks_resume_after_one_is_killed_and_at_another_world_size(command, tiny, tmp_path):
    arguments = [*tiny, "trainer.epochs=60"]
    for rank in (1, 0):
        process = start_and_wait_for_a_checkpoint([*TWO_RANKS, *arguments], tmp_path)
        psutil.Process(process.pid).children()[rank].kill()
        assert process.wait(120) != 0
    command("train", *arguments, f"run_dir={tmp_path}")
    log = (tmp_path / "train.log").read_text()
    assert (log.count("Resuming"), log.count("not bit-exact")) == (2, 1)
    assert len((tmp_path / "metrics.jsonl").read_text().splitlines()) == 60


@pytest.mark.parametrize("launcher", ["basic", "joblib", "submitit_local"])
def test_a_sweep_survives_a_failed_job_and_ends_with_the_comparison(tiny, tmp_path, launcher):
    sweep = [
        *TRAIN,
        "-m",
        *tiny,
        "dropout=none,combined",
        f"hydra/launcher={launcher}",
        f"run_dir={tmp_path}",
    ]
    first = subprocess.run([*sweep, "optim.lr=1e30,0.002"], capture_output=True, text=True, timeout=600)
    assert first.returncode == 1 and "2 of 4 jobs failed" in first.stderr
    finished = sorted(tmp_path.rglob("results.json"))
    assert len(finished) == 2 and "dropout=combined" in first.stdout
    if launcher == "basic":
        written = [path.stat().st_mtime_ns for path in finished]
        subprocess.run([*sweep, "optim.lr=0.002"], check=True, timeout=600)
        assert [path.stat().st_mtime_ns for path in finished] == written


def test_a_shell_recipe_stops_at_a_stage(tiny, tmp_path):
    arguments = [override for override in tiny if override != "recipe=custom"]
    script = [
        ROOT / "recipes/demo/run.sh",
        "--stage",
        "2",
        "--stop-stage",
        "2",
        *arguments,
        "data.corpus=null",
    ]
    subprocess.run(script, check=True, cwd=tmp_path, env=os.environ | {"PYTHON": sys.executable})
    [checkpoint] = tmp_path.glob("exp/demo/*/checkpoints/last.pt")
    assert torch.load(checkpoint)["finished"] and not list(tmp_path.rglob("results.json"))


def test_the_wheel_runs_the_demo_in_any_folder(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], check=True, cwd=ROOT
    )
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site")
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    small = ["trainer.epochs=1", "model.layers=1", "model.cell_dim=16", "model.channels=4", "decoder=greedy"]
    arguments = [sys.executable, "-m", "asrkit", "train", *small, "model.backend=reference", "run_dir=run"]
    subprocess.run(arguments, check=True, cwd=tmp_path, env=environment)
    assert "%WER" in (tmp_path / "run/train.log").read_text() and (tmp_path / "run/report.html").exists()
    assert str(tmp_path / "site") in (tmp_path / "run/decode/test/greedy/utterances.json").read_text()


@pytest.mark.parametrize(
    "name", ["train", "decode", "score", "compare", "lm", "transcribe", "align", "export"]
)
def test_help_does_not_import_torch(name):
    arguments = [sys.executable, "-X", "importtime", "-m", f"asrkit.{name}", "--help"]
    result = subprocess.run(arguments, check=True, capture_output=True, text=True)
    assert name in result.stdout and " torch\n" not in result.stderr
