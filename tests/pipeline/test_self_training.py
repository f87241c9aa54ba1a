"""Learning from `data.unlabeled`."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import soundfile
import torch

from asrkit import Run
from asrkit.errors import UserError
from asrkit.pipeline.self_training import SelfTraining
from asrkit.store.model_folder import ModelFolder
from asrkit.store.run_folder import RunFolder


@pytest.fixture(scope="module")
def raw(tone_corpus, tmp_path_factory):
    """A long recording, a short one, and copies of all that the other sets hold. With the true words."""
    folder, rng = tmp_path_factory.mktemp("raw"), np.random.default_rng(1)
    rows = [json.loads(line) for line in (tone_corpus / "train.jsonl").read_text().splitlines()][:24]
    parts = [0.9 * soundfile.read(tone_corpus / row["audio"])[0] for row in rows]
    joined = np.concatenate([each for part in parts for each in (part, rng.normal(0, 0.01, 24000))])
    soundfile.write(folder / "long.wav", joined, 16000)
    soundfile.write(folder / "short.wav", parts[0], 16000)
    for path in tone_corpus.glob("*.wav"):
        soundfile.write(folder / f"{path.stem}.flac", soundfile.read(path, dtype="int16")[0], 16000)
    return folder, " ".join(row["text"] for row in rows)


@pytest.fixture(scope="module")
def overrides(learning, raw):
    unlabeled = [f"data.unlabeled={raw[0]}", "data.rounds=2"]
    return [*learning, "dropout=per_element", "augment.edges=0.5", *unlabeled]


@pytest.fixture(scope="module")
def taught(overrides, tmp_path_factory):
    return Run.train(*overrides, f"run_dir={tmp_path_factory.mktemp('taught')}")


def test_long_audio_is_cut_and_labelled_and_the_other_sets_are_left_out(taught, raw):
    labels = RunFolder(taught.path).round(2).labels()
    assert {label["id"].split("-")[0] for label in labels} <= {"long", "short"} and len(labels) > 10
    assert all(label["text"] in raw[1] for label in labels)
    log = (taught.path / "train.log").read_text()
    assert all(f": the same audio is in {name}. " in log for name in ("train", "dev", "test"))


def test_the_report_shows_each_round_and_the_best_one_is_kept(taught):
    folder = RunFolder(taught.path)
    rounds, kept = folder.provenance()["rounds"], folder.provenance()["kept_round"]
    hours = [row["model_labelled_hours"] for row in rounds]
    assert 0 == hours[0] < hours[1] < hours[2] and rounds[kept]["wer"] == min(row["wer"] for row in rounds)
    assert (
        ModelFolder(folder.model).weights_digest() == ModelFolder(folder.round(kept).model).weights_digest()
    )
    assert f"{kept} (kept)" in folder.report.read_text()
    assert {row["errors"] for row in taught.results if row["set"] == "test"} == {0}


def test_the_labels_are_a_manifest_on_which_the_model_cannot_be_scored(taught):
    with pytest.raises(UserError, match="same audio"):
        taught.evaluate(taught.path / "rounds/1/labels.jsonl")


def test_an_interrupted_run_ends_with_the_same_weights(taught, overrides, raw, tmp_path, monkeypatch):
    conclude = SelfTraining._conclude
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(SelfTraining, "_conclude", lambda self, n: sys.exit() if n == 1 else conclude(self, n))
        Run.train(*overrides, f"run_dir={tmp_path}/run")
    with pytest.raises(UserError, match=r"lm\.order"):  # the labels depend on it
        Run.train(*overrides, "lm.order=2", f"run_dir={tmp_path}/run")
    moved = shutil.copytree(raw[0], tmp_path / "moved")
    Run.train(*overrides, f"data.unlabeled={moved}", f"run_dir={tmp_path}/run")
    ours, expected = (ModelFolder(path / "rounds/2").weights() for path in (tmp_path / "run", taught.path))
    torch.testing.assert_close(ours, expected, atol=0, rtol=0)


def test_two_ranks_share_the_rounds(overrides, tmp_path):
    torchrun = ["torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]
    arguments = [*overrides, "data.rounds=1", "trainer.batch_seconds=2.5", f"run_dir={tmp_path}"]
    subprocess.run([sys.executable, "-m", *torchrun, "-m", "asrkit.train", *arguments], check=True)
    assert len(RunFolder(tmp_path).provenance()["rounds"]) == 2 and Run.open(tmp_path).results


def test_faults_show_before_training(tiny, tmp_path):
    for content, cause in (None, "no recordings in"), (b"RIFF", r"data\.unlabeled: .*a\.wav"):
        if content:
            (tmp_path / "a.wav").write_bytes(content)
        with pytest.raises(UserError, match=cause):
            Run.train(*tiny, f"data.unlabeled={tmp_path}", "stop_after=check", f"run_dir={tmp_path}/run")
