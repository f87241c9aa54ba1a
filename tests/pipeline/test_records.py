"""What a run says of itself stays true, whatever is done with it."""

import csv
import json
import logging
import shutil
import subprocess
import sys
import weakref
from pathlib import Path

import numpy as np
import pytest
import soundfile
import yaml

from asrkit import Run
from asrkit.config.identity import training_settings
from asrkit.config.overrides import plan_jobs
from asrkit.decoding.decoder import Decoder
from asrkit.errors import UserError
from asrkit.training import evaluation


def beams(run, name="test"):
    return {row["decoder"]: row for row in run.results if row["set"] == name and row["decoder"] != "greedy"}


def sentences(manifest):
    return [json.loads(line)["text"] for line in manifest.read_text().splitlines()]


def trainings(run):
    return (run.path / "train.log").read_text().count("epoch 1/")


def test_own_data_without_a_recipe_is_all_the_data(tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = Run.train(*(each for each in tiny if not each.startswith(("recipe", "data.test"))))
    assert (run.config.recipe, run.config.data.corpus, run.path.parent.name) == ("custom", None, "custom")
    assert [(row["set"], row["utterances"]) for row in run.results] == [("dev", 6)]


@pytest.mark.parametrize(
    ("override", "message"), [("dropout=per_frame", "no gates dropout"), ("features.bins=30", "has 24")]
)
def test_fine_tuning_refuses_what_its_source_cannot_do(tiny, tmp_path, override, message):
    source = Run.train(*tiny, "model=gru", f"run_dir={tmp_path}/gru")
    with pytest.raises(UserError, match=message):
        Run.train(*tiny, f"trainer.init_from={source.path}", override, f"run_dir={tmp_path}/tuned")


@pytest.mark.parametrize(("model", "preset"), [("blstmp", "per_frame"), ("gru", "per_element")])
def test_the_default_dropout_fits_the_layer_also_in_fine_tuning(tiny, tmp_path, model, preset):
    [named] = plan_jobs([*tiny, f"dropout={preset}"])
    source = Run.train(*tiny, f"model={model}", f"run_dir={tmp_path}/source")
    tuned = Run.train(*tiny, f"trainer.init_from={source.path}", f"run_dir={tmp_path}/tuned")
    assert source.config.dropout == tuned.config.dropout == named.config.dropout


def test_a_setting_without_effect_is_pointed_out(tiny, tmp_path, caplog):
    Run.train(*tiny, "dropout.output.p=0.3", "stop_after=check", f"run_dir={tmp_path}")
    assert "no effect: dropout.output.p" in caplog.text


def test_training_recordings_are_not_scored_even_from_a_copy(run, tone_corpus, tmp_path):
    with pytest.raises(UserError, match=r"same audio as train\d+ in train"):
        run.evaluate(shutil.copytree(tone_corpus, tmp_path / "copy") / "train.jsonl")
    assert {row["set"] for row in run.results} == {"dev", "test"}


def test_test_sentences_in_the_lm_stand_beside_the_wer(run, tone_corpus, tmp_path, caplog):
    (tmp_path / "text").write_text("\n".join(sentences(tone_corpus / "test.jsonl")))
    row = run.decode(f"lm.text={tmp_path}/text")[-1]
    assert row["overlap"]["lm_sentences"] == 8
    Run.compare(run, output=tmp_path / "out", decoder=row["decoder"])
    shown = [run.path / "report.html", run.path / "decode/test" / row["decoder"] / "wer.txt"]
    shown += [tmp_path / f"out/comparison.{kind}" for kind in ("md", "tex", "csv", "html", "json")]
    for text in caplog.text, *map(Path.read_text, shown):
        assert "8 of 8 sentences are in the LM" in text


def test_rows_and_records_follow_a_saved_lm(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("x.txt").write_text("ab cad bd dc ab ab\n")
    first = beams(run)["beam"]
    run.decode("lm.text=x.txt", "save=true")
    monkeypatch.chdir(run.path)
    assert run.decode()[-1]["decoder"] == "beam_lm.text-x.txt"
    row = run.decode("lm.order=2")[-1]
    assert row["lm"].startswith("2-gram from x.txt") and row["decoder"] == "beam_lm.text-x.txt_lm.order-2"
    assert beams(run)["beam"] == first
    recorded = json.loads((run.path / "run.json").read_text())["lm"]
    assert recorded == run.recognizer().lm.description == beams(run)["beam_lm.text-x.txt"]["lm"]


def test_other_text_under_one_name_is_neither_overwritten_nor_pooled(run, tmp_path):
    twin, text = Run.open(shutil.copytree(run.path, tmp_path / "twin")), tmp_path / "text"
    text.write_text("ab cad bd dc\n")
    name = run.decode(f"lm.text={text}")[-1]["decoder"]
    text.write_text("dc bd cad ab\n")
    assert twin.decode(f"lm.text={text}")[-1]["decoder"] == name
    assert len(Run.compare(tmp_path, decoder=name)["arms"]) == 2
    assert len(Run.compare(tmp_path)["arms"]) == 1
    assert run.decode(f"lm.text={text}")[-1]["decoder"].startswith(f"{name}_")


@pytest.mark.parametrize("then", ["named", "unnamed", "decode"])
def test_a_typo_in_the_lm_strands_no_weights(tiny, tmp_path, monkeypatch, then):
    monkeypatch.chdir(tmp_path)
    Path("right").write_text("ab cad bd dc\n")
    arguments = [*tiny, "decoder=beam", *["run_dir=run"] * (then != "unnamed")]
    run = first = Run.train(*arguments, "stop_after=train", "lm.text=typo")
    assert run.recognizer().lm is None and not run.results
    if then == "decode":
        run.decode("lm.text=right")
    else:
        run = Run.train(*arguments, "lm.text=right")
    assert sum(map(trainings, {each.path: each for each in (first, run)}.values())) == 1
    assert beams(run)["beam"]["lm"].startswith("3-gram from right") and run.config.lm.text.endswith("right")
    assert len(run.metrics) == 2


def test_another_decoder_in_the_training_command_adds_rows(run, learning):
    first = beams(run)["beam"]
    for _ in range(2):
        Run.train(*learning, "decoder.beam=7", f"run_dir={run.path}")
    assert beams(run)["beam"] == first and beams(run)["beam_decoder.beam-7"]["settings"]["beam"] == 7
    assert run.recognizer().info.decoder.beam == 7 and trainings(run) == 1


def test_data_may_move_and_be_spelt_otherwise(tiny, tone_corpus, tmp_path, monkeypatch):
    project = tmp_path / "project"
    shutil.copytree(tone_corpus, project / "a")
    monkeypatch.chdir(project)

    def train(folder, *more):
        return Run.train(
            *tiny, *(f"data.{n}={folder}/{n}.jsonl" for n in ("train", "test")), "run_dir=run", *more
        )

    train("a", "stop_after=train")
    train("./a")
    Path("a").rename("b")
    with pytest.raises(UserError, match="repeat its training command with the new paths"):
        Run.open("run").decode()
    before = train("b").results
    monkeypatch.chdir(tmp_path)
    run = Run.open(project.rename(tmp_path / "moved") / "run")
    assert run.decode() == before and trainings(run) == 1


def test_a_key_that_a_stored_config_lacks_neither_blocks_nor_splits(run, learning, tmp_path):
    older = Run.open(shutil.copytree(run.path, tmp_path / "older"))
    config = yaml.safe_load((older.path / "config.yaml").read_text())
    del config["optim"]["clip"], config["report"]
    (older.path / "config.yaml").write_text(yaml.safe_dump(config))
    assert len(Run.compare(tmp_path)["arms"]) == 1
    assert trainings(Run.train(*learning, f"run_dir={older.path}")) == 1


def test_a_run_of_an_earlier_release_keeps_its_defaults(run, learning, caplog):
    for name, old, new in (
        ("config.yaml", "clip: 2.0", "clip: 3.0"),
        ("run.json", '"asrkit": "', '"asrkit": "0.0-'),
    ):
        (run.path / name).write_text((run.path / name).read_text().replace(old, new))
    assert Run.train(*learning, f"run_dir={run.path}").config.optim.clip == 3
    assert "Keeping this run's optim.clip=3.0" in caplog.text
    with pytest.raises(UserError, match=r"optim\.clip: 3\.0 -> 2\.0"):
        Run.train(*learning, "optim.clip=2", f"run_dir={run.path}")


def test_the_report_holds_no_audio_and_no_absolute_path(tiny, tone_corpus, tmp_path):
    corpus = shutil.copytree(tone_corpus, tmp_path / "ann lee" / "corpus")
    data = [f"data.{name}={corpus}/{name}.jsonl" for name in ("train", "test")]
    run = Run.train(*tiny, *data, f"run_dir={corpus.parent}/run")
    page = (run.path / "report.html").read_text()
    assert not any(text in page for text in ("data:audio", "ann lee", "lee/", tmp_path.name))
    assert 'src="../corpus/test0.wav#t=' in page


def test_transcribe_all_gives_what_transcribe_does_in_order(run, tone_corpus):
    recognizer, files = run.recognizer(), sorted(tone_corpus.glob("test*.wav"))
    long = np.concatenate([soundfile.read(path)[0] for path in files] * 6)
    audio = [*files[:4], long, np.zeros(0), np.zeros(9000), *files[4:]]
    expected = [recognizer.transcribe(each).text for each in audio]
    assert [each.text for each in recognizer.transcribe_all(iter(audio))] == expected and all(expected[:5])


def test_a_sweep_from_python_trains_equal_jobs_once(tiny, tmp_path):
    runs = Run.sweep(*tiny, "dropout=none,combined", "dropout.p=0.1,0.2", f"run_dir={tmp_path}")
    assert list(map(trainings, runs)) == [1] * 4 and runs[0].path == runs[1].path
    # The repeat has no folder, so it cannot train when the jobs start together either.
    assert len(list(tmp_path.rglob("config.yaml"))) == 3
    summary = json.loads((tmp_path / "custom/comparison/comparison.json").read_text())
    assert len(summary["arms"]) == 3 and not summary["left_out"]
    assert logging.getLogger("asrkit").handlers == []


def test_a_place_with_the_default_rate_differs_from_the_rates_of_the_layers(tiny):
    jobs = plan_jobs([*tiny, "dropout.rates=[0.3]", "dropout.gates.p=null,0.1"], sweep=True)
    assert [job.config.dropout.peaks["gates"] for job in jobs] == [0.3, 0.1]
    assert training_settings(jobs[0].config) != training_settings(jobs[1].config)


LIBRARY = """
import ctypes, logging, os, sys, hydra, numpy, torch
calls, load = [], ctypes.CDLL
ctypes.CDLL = lambda name, *rest, **options: calls.append(name) or load(name, *rest, **options)
def state():
    ours = {name: value for name, value in os.environ.items() if name.startswith(("GOMP", "OMP", "MALLOC"))}
    levels = [(each.level, each.handlers[:]) for each in map(logging.getLogger, ("", "asrkit"))]
    seeds = torch.get_rng_state().tolist(), numpy.random.get_state()[1].tolist()
    return ours, levels, seeds, torch.get_num_threads()
torch.set_num_threads(3)
with hydra.initialize(version_base="1.3"):
    before = state()
    import asrkit
    asrkit.Run.train(*sys.argv[1:]).recognizer().transcribe(numpy.zeros(8000))
    assert state() == before and None not in calls and hydra.compose(overrides=["+a=1"]).a == 1
"""


def test_the_library_leaves_the_process_as_it_was(tiny, tmp_path):
    (tmp_path / "program.py").write_text(LIBRARY)
    subprocess.run([sys.executable, tmp_path / "program.py", *tiny, f"run_dir={tmp_path}/run"], check=True)


def test_the_report_shows_robustness_and_calibration(run):
    page, rates = (
        (run.path / "report.html").read_text(),
        json.loads((run.path / "run.json").read_text())["robustness"]["rates"],
    )
    assert all(name in page for name in rates) and rates["Silence before and after"] == rates["Clean"]
    row = beams(run)["beam"]
    assert (
        sum(each["words"] for each in row["confidence"]["bins"])
        == row["words"] - row["deletions"] + row["insertions"]
    )
    assert "expected calibration error" in page


def test_decoding_holds_one_batch_of_outputs_at_a_time(run, tone_corpus, monkeypatch):
    alive, peaks, decode = [], [], Decoder.decode

    def watched(self, log_probs, *arguments, **options):
        alive.extend(map(weakref.ref, log_probs))
        peaks.append(len({id(each()) for each in alive if each() is not None}))
        return decode(self, log_probs, *arguments, **options)

    monkeypatch.setattr(Decoder, "decode", watched)
    monkeypatch.setitem(evaluation.BATCH_FRAMES, "cpu", 1)
    run.evaluate({"again": tone_corpus / "test.jsonl"})
    assert peaks == [1] * 16


def test_wrong_transcripts_lead_the_suspects_and_stay_text(learning, tone_corpus, tmp_path):
    rows = [json.loads(line) for line in (tone_corpus / "train.jsonl").read_text().splitlines()]
    rows = [row | {"audio": str(tone_corpus / row["audio"])} for row in rows]
    first, second = [row for row in rows if len(row["text"].split()) == 3][:2]
    first |= {"id": "=1+1", "text": first["text"].split()[0]}
    second |= {"id": "<b>", "text": second["text"].translate(str.maketrans("abcd", "dcba"))}
    (tmp_path / "train.jsonl").write_text("\n".join(map(json.dumps, rows)))
    data = f"data.train={tmp_path}/train.jsonl", f"data.dev={tone_corpus}/test.jsonl", "data.test=null"
    run = Run.train(*learning, *data, f"run_dir={tmp_path}/run")
    ranked = [row["id"] for row in csv.DictReader((run.path / "suspects.csv").read_text().splitlines())]
    assert len(ranked) == 60 and set(ranked[:2]) == {"'=1+1", "<b>"}
    assert all(f'"id">{name}<' in (run.path / "report.html").read_text() for name in ("=1+1", "&lt;b&gt;"))
