"""A CRF model has two outputs, and each user of a model must get the right one."""

import numpy as np
import onnxruntime
import pytest
import torch

from asrkit import Recognizer, Run
from asrkit.audio.reading import read_audio
from asrkit.pipeline import prepare
from asrkit.store.model_folder import ModelFolder


def word_errors(rows):
    return {row["decoder"]: row["errors"] for row in rows if row["set"] == "test"}


@pytest.mark.parametrize("output", ["ctc", "crf"])
def test_either_output_can_be_searched_in_a_run_and_in_its_export(run, tone_corpus, tmp_path, output):
    greedy = word_errors(run.results)["greedy"]
    errors = word_errors(run.decode(f"decoder.output={output}", "save=true"))
    assert errors == {"greedy": greedy, f"beam_decoder.output-{output}": 0}
    run.export(tmp_path / "out")
    samples = read_audio(tone_corpus / "test0.wav", 16000)
    ours, exported = (Recognizer.load(model).transcribe(samples) for model in (run, tmp_path / "out"))
    assert ours.text == exported.text != "" and ours.score == pytest.approx(exported.score, abs=0.01)
    assert run.recognizer().info.decoder.output == output


def test_the_plain_output_learns_to_be_read_greedily(tiny, tmp_path):
    run = Run.train(*tiny, "trainer.epochs=40", "augment=none", "dropout=none", f"run_dir={tmp_path}")
    assert run.config.model.loss == "crf" and word_errors(run.results) == {"greedy": 0}


def test_an_exported_graph_gives_plain_ctc_unless_it_is_asked_for_more(run, tone_corpus, tmp_path):
    run.export(tmp_path / "out")
    session, model = onnxruntime.InferenceSession(tmp_path / "out/model.onnx"), run.recognizer()
    samples = read_audio(tone_corpus / "test0.wav", 16000)[1600:-1600]
    [plain], [both] = (
        session.run(None, {"waveform": samples} | more) for more in ({}, {"crf": np.array(True)})
    )
    assert both.shape == (len(plain), 2 * len(model.tokenizer.tokens))
    np.testing.assert_allclose(plain, model.log_probs(samples), atol=1e-3)
    np.testing.assert_allclose(both, model.outputs(samples), atol=1e-3)


def test_without_a_language_model_the_plain_output_is_searched(run):
    assert run.decode("lm=none")[-1]["settings"]["output"] is None


def test_a_large_alphabet_falls_back_to_plain_ctc_and_says_so(tiny, tmp_path, monkeypatch):
    monkeypatch.setattr(prepare, "MOST_CRF_TOKENS", 5)
    for _ in range(2):  # and the command can be repeated
        run = Run.train(*tiny, f"run_dir={tmp_path}")
    assert (
        run.config.model.loss == "ctc" and "Training with plain CTC" in (tmp_path / "train.log").read_text()
    )


@pytest.mark.parametrize(("first", "then", "expected"), [("ctc", "crf", [0, 0]), ("crf", "ctc", [0])])
def test_fine_tuning_may_change_the_loss(tiny, tmp_path, first, then, expected):
    source = Run.train(*tiny, f"model.loss={first}", f"run_dir={tmp_path}/a")
    still = "optim.lr=1e-12", "optim.muon_lr=1e-12"
    tuned = Run.train(
        *tiny, *still, f"model.loss={then}", f"trainer.init_from={source.path}", f"run_dir={tmp_path}/b"
    )
    stored = [ModelFolder(run.path) for run in (source, tuned)]
    before, after = (each.weights()["output.bias"].view(-1, each.info.tokens) for each in stored)
    torch.testing.assert_close(after, before[expected])
