import itertools
import logging
import sys

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import transformers
from tokenizers.pre_tokenizers import ByteLevel

from asrkit import Recognizer
from asrkit.config import LMConfig
from asrkit.decoding.lm_text import LMText
from asrkit.errors import UserError
from asrkit.inference.neural_lm import load_neural_lm
from asrkit.pipeline.neural_lm import prepare_neural
from asrkit.store.neural_files import NeuralFiles
from asrkit.training.hardware import Hardware
from asrkit.training.text import _CrossEntropy
from asrkit.training.trainer import Trainer

CPU = Hardware(torch.device("cpu"))
PAIRS = {"if": "then", "either": "or", "both": "and"}


def log_probability(lm, sentence):
    """Beside a second row with another past, with which it changes places at every step."""
    pieces = [*(piece for word in sentence.split() for piece in lm.encode(word)), lm.boundary]
    (log_probs, state), row, total = lm.advance(None, [0], [lm.boundary]), 0, 0.0
    for piece in pieces:
        total += log_probs[row, piece]
        rows, given = [row, len(log_probs) - 1 - row], [piece, lm.boundary]
        row = 1 - row
        order = slice(None, None, -1 if row else 1)
        log_probs, state = lm.advance(state, rows[order], given[order])
    return total


def prepare(folder, tokens=200_000):
    """Each sentence ends in the partner of its first word, too far away for a trigram."""
    rng, path = np.random.default_rng(0), folder / "text.txt"
    fillers = ["red", "green", "blue", "white"]
    lines = [f"{a} {' '.join(rng.choice(fillers, 3))} {b}" for a, b in [*PAIRS.items()] * 3000]
    path.write_text("\n".join(rng.permutation(lines)))
    config = LMConfig(text=str(path), neural="lstmp", neural_tokens=tokens)
    return prepare_neural(config, LMText(config, lines[:3], "standard", lines[3:9]), lines[3:9], "fp32", CPU)


def test_the_lstmp_learns_what_lies_beyond_an_ngram(tmp_path):
    lm = load_neural_lm(prepare(tmp_path), spaced=True)
    for first, last in itertools.product(PAIRS, PAIRS.values()):
        score = log_probability(lm, f"{first} blue red red {last}")
        assert score == pytest.approx(-np.log(3 * 4**3), abs=0.5) if PAIRS[first] == last else score < -9


def test_its_training_resumes_exactly_and_happens_once(tmp_path, monkeypatch, caplog):
    whole, end_epoch = prepare(tmp_path, 1000), Trainer._end_epoch
    monkeypatch.setenv("ASRKIT_CACHE", str(tmp_path / "cache"))
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Trainer, "_end_epoch", lambda self: (end_epoch(self), self._save(), sys.exit()))
        prepare(tmp_path, 1000)
    with caplog.at_level(logging.INFO, "asrkit"):
        assert prepare(tmp_path, 1000) == whole and "Resuming in epoch 2" in caplog.text
    monkeypatch.delattr(Trainer, "fit")
    assert prepare(tmp_path, 1000) == whole


def test_our_cross_entropy_is_torchs():
    logits, targets = torch.randn(9, 5, requires_grad=True), torch.arange(9) % 5
    losses = _CrossEntropy.apply(logits, targets), F.cross_entropy(logits, targets, reduction="sum")
    torch.testing.assert_close(*((loss, torch.autograd.grad(0.3 * loss, logits)) for loss in losses))


@pytest.fixture(scope="module")
def causal(tmp_path_factory):
    folder = tmp_path_factory.mktemp("causal")
    ids = {token: n for n, token in enumerate([*sorted(ByteLevel.alphabet()), "<|endoftext|>"])}
    transformers.GPT2Tokenizer(vocab=ids, merges=[]).save_pretrained(folder)
    torch.manual_seed(0)
    sizes = {"n_embd": 8, "n_layer": 1, "n_head": 1, "initializer_range": 1.0}
    config = transformers.GPT2Config(vocab_size=len(ids), bos_token_id=256, eos_token_id=256, **sizes)
    transformers.GPT2LMHeadModel(config).save_pretrained(folder)
    return folder


def test_a_hugging_face_model_gives_its_own_score_a_piece_at_a_time(causal):
    ids = torch.tensor([transformers.AutoTokenizer.from_pretrained(causal).encode("<|endoftext|>\n ab dc\n")])
    logits = transformers.AutoModelForCausalLM.from_pretrained(causal)(ids).logits[0]
    expected = -F.cross_entropy(logits[1:-1], ids[0, 2:], reduction="sum").item()
    lm = load_neural_lm(NeuralFiles(f"hf:{causal}", ""), spaced=True)
    assert log_probability(lm, "AB dc") == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("kind", ["lstmp", "hub"])
def test_a_run_takes_a_second_pass_into_its_model(run, causal, tone_corpus, tmp_path, kind, monkeypatch):
    name, audio = "lstmp" if kind == "lstmp" else f"hf:{causal}", tone_corpus / "test0.wav"
    before = run.recognizer().transcribe(audio)
    row = run.decode(f"lm.neural={name}", "decoder.neural_weight=0.1", "save=true")[-1]
    assert ", then " in row["lm"] and row["settings"]["neural_weight"] == 0.1
    monkeypatch.setenv("ASRKIT_CACHE", str(tmp_path / "elsewhere"))
    after = run.recognizer().transcribe(audio)
    assert after.text == before.text and after.score != pytest.approx(before.score)
    assert run.recognizer(one_pass=True).transcribe(audio).score == pytest.approx(before.score)
    run.export(tmp_path / "export")
    assert Recognizer.load(tmp_path / "export").transcribe(audio).score == pytest.approx(
        before.score, abs=0.01
    )
    if kind == "lstmp":
        (run.path / "model/neural.safetensors").write_bytes(b"")
        with pytest.raises(UserError, match="damaged"):
            run.recognizer()
        run.decode()
        assert run.recognizer().transcribe(audio) == after


def test_an_unknown_kind_is_refused(run):
    with pytest.raises(UserError, match="hf:NAME"):
        run.decode("lm.neural=gpt")


def test_an_arpa_file_has_no_text_to_learn_from(run, tmp_path, command, caplog):
    (tmp_path / "text.txt").write_text("ab cad\nbd dc\n" * 10)
    command("lm", tmp_path / "text.txt", "--output", tmp_path / "lm.arpa")
    row = run.decode("lm.neural=lstmp", f"lm.arpa={tmp_path}/lm.arpa")[-1]
    assert row["settings"]["neural_weight"] is None and "no second pass" in caplog.text
