import io
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile

from asrkit import Recognizer
from asrkit.data.utterance import Utterance
from asrkit.inference.rendering import FORMATS, render
from asrkit.inference.transcript import TimedWord, Transcript
from asrkit.onnx import emitters
from asrkit.pipeline import exporting
from asrkit.store.results import save_results, write_decode


@pytest.fixture
def recordings(tmp_path, speak):
    paths = tmp_path / "in" / "one two.wav", tmp_path / "in" / "sub" / "b.flac"
    paths[1].parent.mkdir(parents=True)
    soundfile.write(paths[0], speak(0.3, "cab", 1.5, "ab")[0], 16000)
    soundfile.write(paths[1], speak("bac", rate=8000)[0], 8000)
    return paths


def test_one_file_prints_its_text_and_several_their_paths(run, streaming_model, recordings):
    first, second = recordings
    for options in ([], ["--stream"]):
        assert run("transcribe", streaming_model, first, *options) == (0, "cab ab\n")
        assert (
            run("transcribe", streaming_model, first.parent, *options)[1]
            == f"{first}\tcab ab\n{second}\tbac\n"
        )


def test_an_unreadable_file_does_not_stop_the_others(run, offline_model, recordings, tmp_path, caplog):
    (tmp_path / "bad.wav").write_text("not audio")
    status, out = run("transcribe", offline_model, tmp_path / "bad.wav", recordings[1], "--format", "json")
    assert "1 of 2" in status and "bad.wav" in caplog.text
    assert json.loads(out)["text"] == "bac"


@pytest.mark.parametrize("kind", FORMATS)
def test_awkward_names_do_not_end_a_batch(run, offline_model, recordings, tmp_path, kind):
    folder, out = recordings[1].parent, tmp_path / "out"
    stems = [os.fsdecode(b"a caf\xe9"), "a\x01<&>", "a" * 241]
    for stem in stems:
        shutil.copy(recordings[1], folder / f"{stem}.flac")
    status, _ = run("transcribe", offline_model, "n" * 300, folder, "--format", kind, "--output-dir", out)
    assert status.startswith("1 of 5")
    for stem in [*stems, "b"]:
        assert "bac" in (out / (stem + FORMATS[kind].suffix)).read_text(encoding="utf-8")
    if kind == "json":
        assert Path(json.loads((out / f"{stems[0]}.json").read_text())["audio"]).is_file()


def test_an_unforeseen_failure_does_not_end_a_batch(run, offline_model, recordings, monkeypatch):
    outcomes = [Transcript((TimedWord("ab", 0, 1, 1),))]
    monkeypatch.setattr(Recognizer, "transcribe", lambda *_, nbest: outcomes.pop())
    status, out = run("transcribe", offline_model, *recordings)
    assert out == f"{recordings[0]}\tab\n" and "b.flac: IndexError" in status


def test_a_channel_can_be_chosen(run, streaming_model, speak, tmp_path):
    call = tmp_path / "call.wav"
    soundfile.write(call, np.stack([speak("cab")[0], speak("bac")[0]], 1), 16000)
    assert run("transcribe", streaming_model, call, "--channel", 0) == (0, "cab\n")
    assert run("transcribe", streaming_model, call, "--channel", 1, "--stream") == (0, "bac\n")
    row = run("align", streaming_model, call, "--text", "bac", "--channel", 1)[1].split()
    assert row[1] == "2" and float(row[5]) > 0.9
    for channel in (2, -1):
        assert "count channels from 0" in run("transcribe", streaming_model, call, "--channel", channel)[0]


def test_output_files_keep_the_layout_and_overwrite_nothing(run, offline_model, recordings, tmp_path):
    command = "transcribe", offline_model, tmp_path / "in", "--format", "srt"
    assert "--output-dir" in run(*command)[0]
    assert run(*command, "--output-dir", tmp_path / "out") == (0, "")
    assert (tmp_path / "out" / "sub" / "b.srt").read_text().endswith("\nbac\n\n")
    assert "exists" in run(*command, "--output-dir", tmp_path / "out")[0]
    shutil.copy(recordings[1], recordings[1].with_suffix(".wav"))
    assert "both" in run(*command, "--output-dir", tmp_path / "other")[0]


def test_standard_input_streams_a_line_for_each_pause(run, streaming_model, speak, recordings, monkeypatch):
    def pipe(data, *options):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
        return run("transcribe", streaming_model, "-", *options)

    raw = (speak("ab", 1.5, "cb", rate=48000)[0] * 32767).astype("<i2").tobytes() + b"\0"
    assert pipe(raw, "--stream", "--rate", 48000) == (0, "ab\ncb\n")
    assert pipe(raw, "--rate", 48000) == (0, "ab cb\n")
    assert "not raw samples" in pipe(recordings[0].read_bytes(), "--stream")[0]


@pytest.mark.parametrize("options", [[], ["--stream"]])
def test_a_grammar_gives_tags_or_a_rejection(run, streaming_model, recordings, tmp_path, options):
    grammar = tmp_path / "orders.jsgf"
    grammar.write_text("#JSGF V1.0; grammar orders; public <order> = cab {taxi} | ab {short};")
    command = "transcribe", streaming_model, *recordings, "--grammar", grammar, "--format", "json", *options
    rows = [
        (row["text"], row["tags"], row["rejected"]) for row in map(json.loads, run(*command)[1].splitlines())
    ]
    assert rows[1] == ("", [], True)
    assert rows[0] == ("cab ab", ["taxi", "short"], False)


def test_formats():
    words = TimedWord("a<b", 3599.9, 3600.25, 0.5), TimedWord("é", 3605, 3605.5, 1)

    def show(kind):
        return "".join(render(kind, "x/my file.wav", [Transcript(words)]))

    assert show("ctm") == "my_file 1 3599.900 0.350 a<b 0.500\nmy_file 1 3605.000 0.500 é 1.000\n"
    assert show("srt") == "1\n00:59:59,900 --> 01:00:00,750\na‹b\n\n2\n01:00:05,000 --> 01:00:05,500\né\n\n"
    assert show("vtt").startswith("WEBVTT\n\n1\n00:59:59.900 --> 01:00:00.750\na&lt;b\n\n2\n")
    assert json.loads(show("json"))["words"][1] == {
        "text": "é",
        "start": 3605,
        "end": 3605.5,
        "confidence": 1,
    }


def test_align_keeps_the_words_as_written(run, offline_model, recordings, tmp_path):
    (tmp_path / "words.txt").write_bytes("\ufeffCab, —\r\n“AB”!\r\n".encode())
    for transcript in (tmp_path / "words.txt", "Cab, “AB”!" + " " * 300):
        rows = [
            line.split() for line in run("align", offline_model, recordings[0], transcript)[1].splitlines()
        ]
        assert [row[4] for row in rows] == ["Cab,", "“AB”!"]
        np.testing.assert_allclose([float(row[2]) for row in rows], [0.39, 2.25], atol=0.04)


@pytest.mark.parametrize(
    ("text", "cause"),
    [("42 xyz", "spell 42 xyz"), ("?", "no words"), ("aaaaaaaaaaaa", "belong together")],
)
def test_align_names_the_fault(run, offline_model, recordings, text, cause):
    assert cause in run("align", offline_model, recordings[0], "--text", text)[0]


@pytest.mark.parametrize(
    "name", ["ab.txt", "ab.tx", "cab", "cab ab.docx", "ab/cab ab", "C:\\cab ab", "ab.txt "]
)
def test_a_mistyped_file_name_is_not_aligned(run, offline_model, recordings, name):
    status, out = run("align", offline_model, recordings[0], name)
    assert "no such file" in status and not out


def test_align_takes_a_folder_with_transcripts_beside_the_recordings(run, offline_model, recordings):
    recordings[1].with_suffix(".txt").write_text("Bac.")
    status, out = run("align", offline_model, recordings[0].parent)
    assert "1 of 2" in status and "one two.txt" in status and out.split()[4] == "Bac."


@pytest.mark.parametrize("options", [[], ["--int8"]])
def test_an_export_measures_dev_and_runs_without_torch(run, make_model, recordings, tmp_path, options):
    run_dir, out = make_model(tones=True, bidirectional=False).parent, tmp_path / "export"
    references = ["cab ab cb", "bac"]
    dev = [Utterance(f"u{index}", str(path), "", "s") for index, path in enumerate(recordings)]
    save_results(run_dir, [write_decode(run_dir, "dev", "beam", dev, references, ["cab ab", "bac"])])
    assert run("export", run_dir, out, *options)[0] == 0
    measured = json.loads((out / "export.json").read_text())["dev"]
    assert measured["wer"] == measured["original_wer"] == 25
    assert "exists" in run("export", run_dir, out)[0]

    code = "import sys; sys.modules['torch'] = None; from asrkit.transcribe import main; main()"
    command = [sys.executable, "-c", code, out, recordings[0], "--stream", "--greedy"]
    assert subprocess.run(command, capture_output=True, text=True).stdout == "cab ab\n"


def test_the_manuals_example_runs(streaming_model, speak, tmp_path, monkeypatch, capsys):
    manual = (Path(__file__).parents[2] / "docs" / "deploying.md").read_text(encoding="utf-8")
    exporting.export(streaming_model, tmp_path / "exported")
    soundfile.write(tmp_path / "speech.wav", speak("cab", 0.2, "ab")[0], 16000)
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(import wave.*?)```", manual, re.DOTALL)[1], {})
    assert capsys.readouterr().out == "cab ab\n"


def test_an_export_that_disagrees_is_not_written(run, make_model, tmp_path, monkeypatch):
    monkeypatch.setattr(emitters, "PREEMPHASIS", 0.5)
    assert "disagrees" in run("export", make_model(), tmp_path / "export")[0]
    assert list(tmp_path.iterdir()) == []


def test_a_baseline_is_not_exported(run, make_model, tmp_path):
    assert "GRU layers cannot be exported" in run("export", make_model(cell="gru"), tmp_path / "export")[0]
