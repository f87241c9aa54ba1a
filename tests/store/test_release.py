"""What release 0.1.0 stored must open in every later one."""

import json
import shlex
import tarfile
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from asrkit import Recognizer, Run
from asrkit.audio.reading import read_audio
from asrkit.data.corpora.demo import DEMO_DIR
from asrkit.errors import UserError

AUDIO = [DEMO_DIR / f"test/m3-0{n}.opus" for n in range(4)]


@pytest.fixture(autouse=True)
def release(tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).parents[1] / "fixtures/release-0.1.0.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)


def repeat(run_dir, *more):
    command = json.loads(Path(run_dir, "run.json").read_text())["command"]
    return Run.train(*shlex.split(command)[3:], *more)


def errors(run):
    return {(row["set"], row["decoder"]): row["errors"] for row in run.results}


@pytest.mark.parametrize("model", ["exp/characters", "exp/phones", "export", "streaming-export"])
def test_models_and_exports_give_the_same_words(model):
    expected = Path(f"{Path(model).name}.txt").read_text().splitlines()
    assert [each.text for each in Recognizer.load(model).transcribe_all(AUDIO)] == expected


@pytest.mark.parametrize("name", ["characters", "phones"])
def test_finished_runs_are_skipped_decoded_and_exported(name, monkeypatch):
    run = Run.open(f"exp/{name}")
    before, weights = errors(run), (run.path / "model/model.safetensors").read_bytes()
    assert errors(repeat(run.path)) == before
    monkeypatch.chdir("exp")
    run.decode()
    assert errors(run) == pytest.approx(before, abs=2)
    assert run.decode("lm.order=1", "save=true")[-1]["lm"].startswith("1-gram")
    assert (run.path / "model/model.safetensors").read_bytes() == weights
    run.export("out")
    assert Recognizer.load("out").transcribe(AUDIO[0]).text == run.recognizer().transcribe(AUDIO[0]).text


def test_training_audio_is_refused_and_a_lost_model_is_made_again():
    run = Run.open("exp/characters")
    with pytest.raises(UserError, match="same audio"):
        run.evaluate(DEMO_DIR / "train.jsonl")
    (run.path / "model/lm.json").unlink()
    with pytest.raises(UserError, match=r"lm\.json is missing"):
        run.recognizer()
    (run.path / "model").rename("lost")
    assert repeat(run.path).recognizer().transcribe(AUDIO[0]).text == "set the fan to level four"


def test_a_killed_run_ends_with_that_releases_weights_and_is_compared():
    run = repeat("exp/killed")
    assert "Resuming" in (run.path / "train.log").read_text()
    # Exact on the same processor and libraries; others round differently, and training amplifies that.
    found, expected = load_file(run.path / "model/model.safetensors"), load_file("killed-weights.safetensors")
    assert (
        torch.cosine_similarity(
            *(torch.cat([w[k].flatten() for k in expected]) for w in (found, expected)), 0
        )
        > 0.99
    )
    assert [len(arm["runs"]) for arm in Run.compare("exp")["arms"]] == [1, 1, 1]
    with pytest.raises(UserError, match=r"optim\.lr: 0\.004 -> 0\.1"):
        repeat("exp/killed", "optim.lr=0.1")


@pytest.mark.parametrize("model", ["exp/characters", "export"])
def test_silence_no_longer_changes_their_words_or_times(model):
    recognizer, speech = Recognizer.load(model), read_audio(AUDIO[0], 16000)
    clean, dither = recognizer.transcribe(speech), np.random.default_rng(0).integers(-1, 2, 48000) / 32768
    for silence in 0 * dither, dither:
        padded = recognizer.transcribe(np.concatenate([silence, speech, silence]))
        assert padded.text == clean.text == "set the fan to level four"
        assert [word.start - 3 for word in padded.words] == pytest.approx(
            [w.start for w in clean.words], abs=0.07
        )
