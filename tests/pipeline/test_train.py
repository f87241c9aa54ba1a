import errno
import json
import logging
import os
import shutil
from pathlib import Path

import filelock
import pytest
import soundfile
import torch
import yaml
from safetensors.torch import load_file

from asrkit.config.overrides import CONF_DIR
from asrkit.data.cache import SpeechSet


def rows(run_dir):
    return {(row["set"], row["decoder"]): row for row in json.loads((run_dir / "results.json").read_text())}


def weights(run_dir):
    return load_file(run_dir / "model" / "model.safetensors")


def test_a_run_learns_and_decodes_again(command, tiny, tone_corpus, tmp_path):
    run_dir = tmp_path / "é [run]=1"
    command("train", *tiny, "decoder=beam", "trainer.epochs=50", "dropout=combined", f"run_dir={run_dir}")
    first = rows(run_dir)
    assert list(first) == [(name, decoder) for name in ("dev", "test") for decoder in ("greedy", "beam")]
    assert first["test", "beam"]["wer"] < 10
    expected = {"config.yaml", "train.log", "tensorboard", "checkpoints", "model", "decode", "report.html"}
    assert expected <= {path.name for path in run_dir.iterdir()}
    history = [json.loads(line) for line in (run_dir / "metrics.jsonl").read_text().splitlines()]
    assert [row["epoch"] for row in history] == list(range(1, 51))
    assert history[45]["dropout"] == pytest.approx({"gates": 0.016, "output": 0.016})

    command("decode", f"run_dir={run_dir}")
    assert rows(run_dir) == first
    command("decode", f"run_dir={run_dir}", f"data.test={{again: {tone_corpus}/test.jsonl}}")
    assert rows(run_dir)["again", "beam"]["errors"] == first["test", "beam"]["errors"]
    command("decode", f"run_dir={run_dir}", "lm.order=1", "decoder.beam=7", "save=true")
    assert rows(run_dir)["test", "beam"] == first["test", "beam"]
    assert rows(run_dir)["test", "beam_decoder.beam-7_lm.order-1"]["settings"]["beam"] == 7
    assert json.loads((run_dir / "model/config.json").read_text())["decoder"]["beam"] == 7
    shutil.copytree(tone_corpus, tmp_path / "other")
    other = tmp_path / "other/test.jsonl"
    other.write_text(other.read_text().replace("cad", "dc"))
    with pytest.raises(SystemExit, match="another set named test"):
        command("decode", f"run_dir={run_dir}", f"data.test={tmp_path}/other/test.jsonl")


def test_unspaced_text_trains_and_no_test_utterance_is_left_out(command, tiny, tone_corpus, tmp_path):
    corpus, han = shutil.copytree(tone_corpus, tmp_path / "corpus"), str.maketrans("abcd", "一二三四", " ")
    for manifest in corpus.glob("*.jsonl"):
        records = map(json.loads, manifest.read_text().splitlines())
        manifest.write_text("\n".join(json.dumps(r | {"text": r["text"].translate(han)}) for r in records))
    soundfile.write(corpus / "test0.wav", [0.0] * 16000, 16000)
    soundfile.write(corpus / "test1.wav", [0.1, -0.1] * 50, 16000)
    data = [f"data.{name}={corpus}/{name}.jsonl" for name in ("train", "test")]
    command("train", *tiny, *data, "decoder=beam", "trainer.epochs=25", f"run_dir={tmp_path}/run")
    assert rows(tmp_path / "run")["dev", "beam"]["cer"] < 15
    for decoder in ("greedy", "beam"):
        folder = tmp_path / "run/decode/test" / decoder
        hypotheses = [
            line.rpartition("(")[0].strip() for line in (folder / "hyp.trn").read_text().splitlines()
        ]
        assert [bool(text) for text in hypotheses] == [False] * 2 + [True] * 6
        assert (folder / "wer.txt").read_text().startswith("%CER")


GROUPS = ["model", "dropout", "augment", "optim", "tokenizer"]
OPTIONS = [f"{group}={path.stem}" for group in GROUPS for path in sorted((CONF_DIR / group).glob("*.yaml"))]


@pytest.mark.parametrize("option", OPTIONS)
def test_every_option_trains(command, tiny, tmp_path, option):
    (tmp_path / "lexicon").write_text("ab A B\ncad K A D\nbd B D\ndc D K\n")
    extra = {"model=paper": ["model.layers=3", "model.output_dim=16", "model.recurrent_dim=8"]}
    extra["tokenizer=phones"] = [f"tokenizer.lexicon={tmp_path}/lexicon"]
    command("train", *tiny, option, *extra.get(option, []), f"run_dir={tmp_path}/run")
    first, second = map(json.loads, (tmp_path / "run/metrics.jsonl").read_text().splitlines())
    assert second["dev_loss"] < first["dev_loss"]
    assert rows(tmp_path / "run")["test", "greedy"]["unit"] == ("phone" if "phones" in option else "word")


def test_arms_with_one_seed_differ_in_their_dropout_alone(command, tiny, tmp_path):
    arms = {
        "none": ["dropout=none"],
        "zero": ["dropout=combined", "dropout.p=0"],
        "some": ["dropout=combined"],
    }
    for name, overrides in arms.items():
        command("train", *tiny, *overrides, f"run_dir={tmp_path / name}")
    torch.testing.assert_close(weights(tmp_path / "none"), weights(tmp_path / "zero"), atol=0, rtol=0)
    assert not torch.equal(
        weights(tmp_path / "none")["output.weight"], weights(tmp_path / "some")["output.weight"]
    )


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("trainer.epoch=3", "trainer.epoch"),
        ("+dropout.rate=0.1", "dropout.rate"),
        ("dropout=combind", "combined"),
        ("dropout.p=1", r"dropout.p=1.0 must lie in \[0, 1\)"),
        ("dropout.gates.p=-0.1", "must lie in"),
        ("dropout.p=nan", "must lie in"),
        ("model=gru dropout=per_frame", "no gates dropout"),
        ("model.backend=cuda", "cuda back end cannot run"),
        ("model.delays=[1,2]", "one entry for each"),
        ("dropout.schedule=0.3", "dropout.schedule=kaldi"),
        ("dropout=combined dropout.schedule=[0,0.3,0]", "peaks at 0.3"),
        ("-m dropout.schedule=kaldi,0.3@0.5", "0.3@0.5 is not a schedule"),
        ("seed=1,2", "add -m"),
        ("dropout.name=combined", "write dropout=combined"),
        ("model.name=paper", "write model=paper"),
        ("augment.name=nothing", "augment= and one of clean"),
        ("decoder.word_bonus=500", r"must lie in \[-100, 100\]"),
        ("lm.prune=[2,1]", "never fall"),
        ("data.corpus=timit", "choose from demo"),
    ],
)
def test_bad_settings_are_refused_before_any_work(command, tiny, tmp_path, overrides, message):
    with pytest.raises(SystemExit, match=message):
        command("train", *tiny, *overrides.split(), f"run_dir={tmp_path}/run")
    assert not list(tmp_path.iterdir())


def test_a_run_folder_is_never_overwritten(command, tiny, tone_corpus, tmp_path):
    corpus, run_dir = shutil.copytree(tone_corpus, tmp_path / "corpus"), tmp_path / "run"
    arguments = [*tiny, f"data.train={corpus}/train.jsonl", f"run_dir={run_dir}"]
    command("train", *arguments)
    written = (run_dir / "model/model.safetensors").stat().st_mtime_ns
    command("train", *arguments)
    with pytest.raises(SystemExit, match=r"optim.lr: 0.004 -> 0.1"):
        command("train", *arguments, "optim.lr=0.1")
    with filelock.FileLock(run_dir / ".lock"), pytest.raises(SystemExit, match="in use"):
        command("train", *arguments)
    shutil.copy(corpus / "train1.wav", corpus / "train0.wav")
    with pytest.raises(SystemExit, match=r"content of (train|dev)"):
        command("train", *arguments)
    assert (run_dir / "model/model.safetensors").stat().st_mtime_ns == written
    (corpus / "config.yaml").write_text("mine")
    with pytest.raises(SystemExit, match="would overwrite"):
        command("train", *tiny, f"run_dir={corpus}")


@pytest.mark.parametrize("failing_write", [2, 3])
def test_a_full_disk_loses_nothing(command, tiny, tmp_path, monkeypatch, failing_write):
    arguments, writes = [*tiny, "trainer.epochs=4", "dropout=combined"], []
    monkeypatch.setattr("asrkit.training.trainer.STEPS_BETWEEN_READINGS", 4)
    monkeypatch.setattr("asrkit.training.trainer.SECONDS_BETWEEN_CHECKPOINTS", 0)
    command("train", *arguments, f"run_dir={tmp_path}/whole")

    def fsync(_):
        writes.append(1)
        if len(writes) == failing_write:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(SystemExit, match="No space left"):
        command("train", *arguments, f"run_dir={tmp_path}/broken")
    assert torch.load(tmp_path / "broken/checkpoints/last.pt")["batch"] > 0  # within an epoch
    command("train", *arguments, f"run_dir={tmp_path}/broken")
    torch.testing.assert_close(weights(tmp_path / "broken"), weights(tmp_path / "whole"), atol=0, rtol=0)


def test_non_finite_steps_are_skipped_and_a_run_of_them_is_an_error(
    command, tiny, tmp_path, monkeypatch, caplog
):
    features, poisoned = SpeechSet.features, set()

    def poison(self, index):
        training = (tmp_path / "some/config.yaml").exists() and self.dtype == "float16"
        return features(self, index) * (
            float("nan") if training and self.utterances[index].id in poisoned else 1
        )

    monkeypatch.setattr(SpeechSet, "features", poison)
    poisoned.add("train1")
    command("train", *tiny, f"run_dir={tmp_path}/some")
    assert caplog.text.count("Skipped a step") == 2 and "train1" in caplog.text
    assert all(tensor.isfinite().all() for tensor in weights(tmp_path / "some").values())
    poisoned.update(f"train{n}" for n in range(60))
    with pytest.raises(SystemExit, match="steps in a row"):
        command("train", *tiny, f"run_dir={tmp_path}/all")


def test_only_blanks_are_explained(command, tiny, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("asrkit.training.evaluation.best_path", lambda _: [])
    with caplog.at_level(logging.INFO):
        command("train", *tiny, f"run_dir={tmp_path}", "stop_after=train")
    assert all(text in caplog.text for text in ("Only blanks come out", "blanks ", "ref: ", "hyp: "))


def test_fine_tuning_keeps_the_weights_and_adds_new_letters(command, tiny, tone_corpus, tmp_path):
    command("train", *tiny, f"run_dir={tmp_path}/source")
    corpus = shutil.copytree(tone_corpus, tmp_path / "corpus")
    (corpus / "train.jsonl").write_text((corpus / "train.jsonl").read_text().replace("cad", "cёd"))
    arguments = [override for override in tiny if not override.startswith(("model", "features"))]
    arguments += [f"data.train={corpus}/train.jsonl", f"trainer.init_from={tmp_path}/source"]
    command("train", *arguments, "optim.lr=1e-9", "optim.muon_lr=1e-9", f"run_dir={tmp_path}/tuned")
    source, tuned = weights(tmp_path / "source"), weights(tmp_path / "tuned")
    old, new = (
        json.loads((tmp_path / run / "model/tokenizer.json").read_text())["tokens"]
        for run in ("source", "tuned")
    )
    assert set(new) - set(old) == {"ё", "▁ё"}
    torch.testing.assert_close(tuned["layers.0.input_weight"], source["layers.0.input_weight"])
    rows_kept = tuned["output.weight"].unflatten(0, (2, -1))[:, [new.index(token) for token in old]]
    torch.testing.assert_close(rows_kept.flatten(0, 1), source["output.weight"])
    with pytest.raises(SystemExit, match=r"model\.layers=2"):
        command("train", *arguments, "model.layers=2", f"run_dir={tmp_path}/other")


def test_a_users_own_recipe(command, tiny, tone_corpus, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    recipe = Path("mine/recipe/tones.yaml")
    recipe.parent.mkdir(parents=True)
    recipe.write_text(
        f"# @package _global_\ndata:\n  train: {tone_corpus}/train.jsonl\ntrainer:\n  epochs: 1\n"
    )
    command("train", "--config-dir", "mine", "recipe=tones", "decoder=greedy")
    config = yaml.safe_load(Path("exp/tones/decoder-greedy/config.yaml").read_text())
    assert (config["recipe"], config["trainer"]["epochs"], config["features"]["sample_rate"]) == (
        "tones",
        1,
        16000,
    )
    recipe.write_text("# @package _global_\ntrainer:\n  epocs: 1\n")
    with pytest.raises(SystemExit, match="epocs"):
        command("train", "--config-dir", "mine", "recipe=tones")
    recipe.rename(recipe.with_name("an4.yaml"))
    with pytest.raises(SystemExit, match="name of a built-in"):
        command("train", "--config-dir", "mine", "recipe=an4")
