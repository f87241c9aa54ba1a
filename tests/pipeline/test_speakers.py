import json

import numpy as np
import pytest
import soundfile
import torch

from asrkit.decoding.beam import BeamStream
from asrkit.decoding.hypothesis import Hypothesis
from asrkit.errors import UserError
from asrkit.pipeline import speakers
from asrkit.training.adaptation import Adapter


@pytest.fixture
def lessons(monkeypatch):
    """The texts that each adaptation learnt from. The tones' speakers say little, so little must do."""
    monkeypatch.setattr(speakers, "FEWEST_SECONDS", 1)
    seen, adapt = [], Adapter.adapt
    monkeypatch.setattr(Adapter, "adapt", lambda self, *given: seen.append(given[1]) or adapt(self, *given))
    return seen


def test_a_speakers_words_depend_on_neither_transcripts_nor_other_speakers(
    run, tone_corpus, tmp_path, lessons
):
    rows = [json.loads(line) for line in (tone_corpus / "test.jsonl").read_text().splitlines()]
    rows = [
        row | {"audio": str(tone_corpus / row["audio"]), "speaker": f"s{n % 2}"} for n, row in enumerate(rows)
    ]
    weights = (run.path / "model/model.safetensors").read_bytes()

    def heard(name, rows):
        (tmp_path / f"{name}.jsonl").write_text("\n".join(map(json.dumps, rows)))
        row = run.evaluate({name: tmp_path / f"{name}.jsonl"}, "decoder.adapt=true")[-1]
        return row, (run.path / "decode" / name / row["decoder"] / "hyp.trn").read_text().splitlines()

    row, together = heard("together", rows)
    _, alone = heard("alone", [row | {"text": "ab"} for row in rows[1::2]])
    assert len(together) == 8 and set(alone) < set(together) and row["wer"] < 10
    assert len(lessons) == 3 and lessons[1] == lessons[2] != ["ab"] * 4
    assert (run.path / "model/model.safetensors").read_bytes() == weights


def test_a_speakers_model_learns_the_words_of_the_second_pass(run, lessons, monkeypatch):
    monkeypatch.setattr(BeamStream, "_rescored", lambda *given: [Hypothesis(given[-1].words[:1] * 9, 0.0)])
    run.decode(
        "lm.neural=lstmp", "decoder.neural_weight=0.1", "decoder.silence_margin=-100", "decoder.adapt=true"
    )
    assert {len(text.split()) for lesson in lessons for text in lesson if text} == {9}


def test_speakers_who_say_little_are_scored_as_without_adaptation(run):
    plain, adapted = run.decode()[-1], run.decode("decoder.adapt=true")[-1]
    assert (adapted["wer"], adapted["confidence"]) == (plain["wer"], plain["confidence"])


def test_an_adapted_recognizer_is_surer_of_its_speaker_and_the_same_each_time(run, tone_corpus, lessons):
    rng, paths = np.random.default_rng(0), sorted(tone_corpus.glob("train*.wav"))
    audio = [(samples := soundfile.read(path)[0]) + rng.normal(0, 0.03, len(samples)) for path in paths]
    state, plain = torch.get_rng_state(), run.recognizer()
    first, second = run.adapted(audio[10:]), run.adapted(audio[10:])
    before, after, again = (each.transcribe_all(audio[:10]) for each in (plain, first, second))
    assert after == again and sum(each.score for each in after) > sum(each.score for each in before)
    assert torch.equal(state, torch.get_rng_state())


def test_the_pieces_of_a_long_recording_are_its_own_samples(run, tone_corpus):
    parts = [
        part
        for n in range(30)
        for part in (soundfile.read(tone_corpus / f"train{n}.wav")[0], np.zeros(24000))
    ]
    audio, recognizer = np.concatenate(parts).astype(np.float32), run.recognizer()
    spans = [(each.start, each.end) for each in recognizer.segments(audio) if each.audible]
    assert len(spans) > 10
    for (start, end), piece in zip(spans, recognizer.pieces(audio), strict=True):
        assert np.array_equal(piece, audio[round(start * 16000) : round(end * 16000)])


def test_the_command_adapts_to_all_files_and_reports_a_broken_one(
    run, tone_corpus, tmp_path, command, capsys, lessons
):
    (tmp_path / "broken.wav").write_text("no audio")
    with pytest.raises(SystemExit, match="1 of 9 recordings failed"):
        command("transcribe", run.path, tmp_path / "broken.wav", *tone_corpus.glob("test*.wav"), "--adapt")
    assert [line.split("\t")[1] for line in capsys.readouterr().out.splitlines()] == lessons[0]


def test_what_adapting_lacks_is_named(run, tone_corpus, command):
    with pytest.raises(UserError, match="needs 90 seconds of speech"):
        run.adapted(tone_corpus / "test0.wav")
    with pytest.raises(SystemExit, match="name a run's folder"):
        command("transcribe", run.path / "model", tone_corpus / "test0.wav", "--adapt")
