"""Stored files that are damaged, lost, or someone else's."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from asrkit import Recognizer, Run
from asrkit.errors import UserError


def zero_the_middle(path):
    content = path.read_bytes()
    middle = len(content) * 3 // 4
    path.write_bytes(
        content[:middle] + bytes(byte ^ 0x55 for byte in content[middle : middle + 8]) + content[middle + 8 :]
    )


@pytest.mark.parametrize("fault", [zero_the_middle, os.unlink])
@pytest.mark.parametrize(
    "name",
    ["model.safetensors", "lm.grams.npy", "lm.contexts.npy", "lm.json", "tokenizer.model", "tokenizer.json"],
)
def test_a_damaged_model_is_refused_and_its_command_mends_it(run, learning, name, fault):
    path = run.path / "model" / name
    whole = path.read_bytes()
    fault(path)
    with pytest.raises(UserError, match=f"{name}(: damaged| is missing)"):
        run.recognizer()
    Run.train(*learning, f"run_dir={run.path}")
    assert path.read_bytes() == whole


def test_a_damaged_checkpoint_is_refused(run, learning):
    shutil.rmtree(run.path / "model")
    zero_the_middle(run.path / "checkpoints/last.pt")
    with pytest.raises(UserError, match=r"last\.pt: damaged"):
        Run.train(*learning, f"run_dir={run.path}")


def test_a_damaged_feature_file_is_computed_again(tiny, tmp_path, monkeypatch):
    monkeypatch.setenv("ASRKIT_CACHE", str(tmp_path / "cache"))
    check = [*tiny, "stop_after=check", f"run_dir={tmp_path}/run"]
    Run.train(*check)
    path = next(path for path in tmp_path.glob("cache/features*/*float16*/*/*"))
    whole = path.read_bytes()
    zero_the_middle(path)
    Run.train(*check)
    assert path.read_bytes() == whole


@pytest.mark.parametrize("mender", ["train", "decode"])
@pytest.mark.parametrize("loss", ["deleted", "killed"])
def test_a_lost_model_comes_back_with_the_lm_that_was_saved(run, learning, monkeypatch, mender, loss):
    if loss == "deleted":
        run.decode("lm.order=1", "save=true")
        shutil.rmtree(run.path / "model")
    else:  # between taking the old model away and putting the new one in its place
        with monkeypatch.context() as patch, pytest.raises(SystemExit):
            replace = type(run.path).replace
            patch.setattr(
                type(run.path), "replace", lambda a, b: sys.exit() if b.name == "model" else replace(a, b)
            )
            run.decode("lm.order=1", "save=true")
    assert not (run.path / "model").exists()
    Run.train(*learning, f"run_dir={run.path}") if mender == "train" else run.decode(
        "lm.order=1", "save=true"
    )
    assert len(run.recognizer().lm.counts) == 1
    assert {row["decoder"] for row in run.results} == {"greedy", "beam", "beam_lm.order-1"}


def test_copying_over_one_export_changes_nothing_else(run, tmp_path):
    before = (run.path / "model/lm.grams.npy").read_bytes()
    run.export(tmp_path / "one")
    other = Run.open(shutil.copytree(run.path, tmp_path / "other"))
    other.decode("lm.order=1", "save=true")
    other.export(tmp_path / "two")
    for path in (tmp_path / "two").iterdir():
        shutil.copyfile(path, tmp_path / "one" / path.name)
    assert len(Recognizer.load(tmp_path / "one").lm.counts) == 1
    assert (run.path / "model/lm.grams.npy").read_bytes() == before
    assert all(path.stat().st_nlink == 1 for path in tmp_path.rglob("lm.*"))


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_stored_text_is_never_expanded(run, monkeypatch):
    monkeypatch.setenv("TOKEN", "hunter2")
    for name in "run.json", "model/config.json":
        edit(run.path / name, '"hotwords": []', '"hotwords": ["${oc.env:TOKEN}"]')
    edit(run.path / "config.yaml", "label: null", "label: ${oc.env:TOKEN}")
    assert run.decode("decoder.beam=9", "save=true")[-1]["settings"]["hotwords"] == ["${oc.env:TOKEN}"]
    assert not any(b"hunter2" in path.read_bytes() for path in run.path.rglob("*") if path.is_file())


@pytest.mark.parametrize("name", ["decode.log", "decode/test/beam/ref.trn", "results.json"])
def test_links_are_not_followed(run, tmp_path, name):
    (mine := tmp_path / "mine").write_text("mine")
    (run.path / name).unlink(missing_ok=True)
    (run.path / name).symlink_to(mine)
    with pytest.raises(UserError, match="symbolic link"):
        run.decode()
    assert mine.read_text() == "mine"


def test_a_run_cannot_name_files_to_be_read_into_it(run, tone_corpus, tmp_path):
    (secret := tmp_path / "secret.txt").write_text("ab cad hunter2\n")
    edit(run.path / "run.json", '"text": null', f'"text": "{secret}"')
    with pytest.raises(UserError, match="moved or changed"):
        run.decode("lm.order=2", "save=true")
    private = shutil.copy(tone_corpus / "train0.wav", tmp_path / "private.wav")
    for path in run.path.glob("decode/*/*/utterances.json"):
        table = json.loads(path.read_text())
        path.write_text(json.dumps(table | {"audio": [str(private)] * len(table["audio"])}))
    run.evaluate({"again": tone_corpus / "test.jsonl"}, "report.audio=embed")
    assert (run.path / "report.html").read_text().count("data:audio") == 6  # those of `again` alone
    edit(run.path / "results.json", '"set": "dev"', '"set": "../.."')
    with pytest.raises(UserError, match="not the name of a set"):
        run.decode()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("format_version: 1", "format_version: 9", "upgrade asrkit"),
        ("seed: 1", "sead: 1", "no setting sead"),
        ("seed: 1", "seed: one", "wrong type"),
        ("bins: 24", "bins: 100000", "must lie in"),
        ("label: null", "label: &a [*a]", "alias"),
    ],
)
def test_a_stored_config_goes_through_the_schema(run, old, new, message):
    edit(run.path / "config.yaml", old, new)
    with pytest.raises(UserError, match=message):
        Run.open(run.path)


NOWHERE_TO_WRITE = """
import tempfile
def refuse(*arguments, **options): raise PermissionError("read-only")
tempfile.TemporaryFile = refuse  # how Numba finds out; root could write to a read-only folder
from asrkit.transcribe import main
main()
"""


def test_transcribing_needs_nowhere_to_write(run, tone_corpus):
    command = [sys.executable, "-c", NOWHERE_TO_WRITE, run.path, tone_corpus / "test0.wav"]
    done = subprocess.run(
        command, env=os.environ | {"ASRKIT_CACHE": "/dev/null/cache"}, capture_output=True, text=True
    )
    assert (done.stdout.strip(), done.stderr) == (
        run.recognizer().transcribe(tone_corpus / "test0.wav").text,
        "",
    )
