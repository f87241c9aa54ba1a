import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
from praatio.textgrid import openTextgrid
from pympi.Elan import Eaf

from asrkit import Recognizer
from asrkit.audio.reading import read_audio
from asrkit.data.formats.sources import read_sources
from asrkit.inference.annotations import annotate
from asrkit.inference.jobs import Job
from asrkit.inference.transcript import TimedWord, Transcript
from asrkit.inference.utterances import utterances_of

TEXTS = ["a", 'say"so"', '"', "<b>&amp;", "ɛ̃", "猫", "=1+1", "it's", "\\n"]


@pytest.fixture
def talk(tmp_path, speak):
    path = tmp_path / "in" / "a talk.wav"
    path.parent.mkdir()
    samples = speak(0.5, "cab", 0.1, "ab", 1.5, "bac")[0]
    soundfile.write(path, np.stack([0 * samples, samples], 1), 16000)
    path.with_suffix(".txt").write_text("cab ab\nbac")
    return path


def read_tiers(path):
    if path.suffix == ".eaf":
        eaf = Eaf(path)
        tiers = {name: eaf.get_annotation_data_for_tier(name) for name in eaf.get_tier_names()}
        return {name: [(a / 1000, b / 1000, text) for a, b, text in rows] for name, rows in tiers.items()}
    grid = openTextgrid(str(path), includeEmptyIntervals=False)
    return {tier.name: list(map(tuple, tier.entries)) for tier in grid.tiers}


@pytest.mark.parametrize("kind", ["eaf", "textgrid"])
@pytest.mark.parametrize("count", [0, 1, 300])
def test_tiers_come_back_unchanged_through_the_fields_libraries(tmp_path, kind, count):
    random = np.random.default_rng(count)
    steps = np.stack([random.choice([0, 0.031, 2.5], count), random.uniform(0.01, 1, count)], 1)
    times = steps.cumsum().round(3).reshape(-1, 2).tolist()
    transcript = Transcript(tuple(TimedWord(str(random.choice(TEXTS)), *span, 1) for span in times))
    seconds, path = times[-1][1] if times else 1.0, tmp_path / f"a.{kind}"
    path.write_text(annotate(kind, Job(Path("a.wav"), "a"), transcript, seconds), encoding="utf-8")
    expected = {"utterances": utterances_of(transcript, seconds), "words": transcript.words}
    assert read_tiers(path) == {
        name: [(each.start, each.end, each.text) for each in entries] for name, entries in expected.items()
    }


@pytest.mark.parametrize("command", ["transcribe", "align"])
def test_elan_finds_the_audio_and_praat_its_length(run, offline_model, talk, tmp_path, command):
    out = tmp_path / "out"
    for kind, suffix in (("eaf", "eaf"), ("textgrid", "TextGrid")):
        assert run(command, offline_model, talk, "--format", kind, "--output-dir", out) == (0, "")
        tiers = read_tiers(out / f"a talk.{suffix}")
        assert [row[2] for row in tiers["utterances"]] == ["cab ab", "bac"] and len(tiers["words"]) == 3
    (media,) = Eaf(out / "a talk.eaf").get_linked_files()
    assert (out / media["RELATIVE_MEDIA_URL"]).samefile(talk) and media["MEDIA_URL"] == f"file://{talk}"
    grid = openTextgrid(str(out / "a talk.TextGrid"), includeEmptyIntervals=True)
    assert grid.maxTimestamp == pytest.approx(soundfile.info(talk).duration, abs=0.001)


@pytest.mark.parametrize("command", ["transcribe", "align"])
def test_training_reads_a_manifest_wherever_it_lies(run, offline_model, talk, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    shutil.copy(talk, talk.with_suffix(".WAV"))
    arguments = command, offline_model, "in", "--format", "manifest", "--channel", 1
    (tmp_path / "deep" / "er").mkdir(parents=True)
    (tmp_path / "link").symlink_to(tmp_path / "deep" / "er")
    Path("deep/all.jsonl").write_text(run(*arguments)[1])
    run(*arguments, "--output-dir", "link")
    row = json.loads(Path("link/a talk.jsonl").read_text().splitlines()[0])
    assert list(row) == ["format_version", "id", "audio", "text", "start", "duration", "channel", "score"]

    monkeypatch.chdir("/")
    recognizer = Recognizer.load(offline_model)
    for name, copies in (("deep/all.jsonl", 2), ("link/a talk.jsonl", 1)):
        faults = []
        utterances = read_sources([tmp_path / name], faults)
        assert not faults and [each.text for each in utterances] == ["cab ab", "bac"] * copies
        for each in utterances:
            samples = read_audio(each.audio, 16000, each.start, each.duration, each.channel)
            assert recognizer.transcribe(samples).text == each.text


@pytest.mark.parametrize("kind", ["eaf", "textgrid"])
def test_a_draft_of_one_channel_trains_on_that_channel(run, offline_model, talk, tmp_path, kind):
    talk.with_suffix(".txt").unlink()
    run("transcribe", offline_model, talk, "--format", kind, "--channel", 1, "--output-dir", talk.parent)
    utterances = read_sources([talk.parent], [])
    assert [(each.text, each.channel) for each in utterances] == [("cab ab", 1), ("bac", 1)]
    assert not any("channel" in each.speaker for each in utterances)


def test_utterances_that_score_too_low_are_left_out(run, offline_model, talk):
    options = "--text", "cab ac\nbac", "--format", "manifest"
    assert len(run("align", offline_model, talk, *options)[1].splitlines()) == 2
    assert json.loads(run("align", offline_model, talk, *options, "--min-score", 0.8)[1])["text"] == "bac"


@pytest.mark.parametrize("kind", ["eaf", "textgrid"])
def test_training_reads_the_corrected_utterances_and_not_the_words(run, offline_model, talk, kind):
    talk.with_suffix(".txt").unlink()
    run("transcribe", offline_model, talk, "--format", kind, "--output-dir", talk.parent)
    (draft,) = set(talk.parent.iterdir()) - {talk}
    draft.write_text(draft.read_text().replace("cab ab", "cab, corrected"))
    faults = []
    found = [
        (each.start, each.start + each.duration, each.text) for each in read_sources([talk.parent], faults)
    ]
    assert not faults and [row[2] for row in found] == ["cab, corrected", "bac"]
    np.testing.assert_allclose(
        [row[:2] for row in found], [row[:2] for row in read_tiers(draft)["utterances"]]
    )
