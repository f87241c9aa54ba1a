"""Each key changes what it claims to, and nothing that it should leave alone."""

import functools
import json

import pytest
import torch
from safetensors.torch import load_file

from asrkit import Run
from asrkit.config import Config
from asrkit.config.keys import values_of

BASE = ["dropout=variational", "dropout.gates.granularity=frame", "dropout.schedule=constant", "decoder=beam"]

# These change the numbers in the weights, and not their shapes.
TRAINING = """
seed=2 model.normalization=global model.delays=[2] model.decay=0.5
dropout.p=0.4 dropout.schedule=kaldi dropout.gates.granularity=element dropout.gates.p=0.4
dropout.gates.which=i
dropout.gates.coupled=true dropout.output.granularity=frame dropout.output.p=0.4
dropout.recurrent.granularity=frame dropout.recurrent.p=0.4
augment.speed=0 augment.warp=0 augment.gain=60 augment.color=0 augment.frequency_masks=1
augment.frequency_width=3
augment.time_masks=5 augment.time_width=3 augment.consistency=1
augment.noisy=1 augment.reverb=1 augment.band=1 augment.codec=1 augment.clipping=1 augment.edges=1
augment.speechless=0.5 augment.unmasked=1
optim.name=rmsprop optim.lr=0.01 optim.muon_lr=0.01 optim.weight_decay=0.5 optim.warmup=0.5 optim.decay=0.1
optim.max_norm=0.01
optim.clip=0.01 trainer.accumulate=2 trainer.average=1 trainer.precision=bf16 features.sample_rate=12000
"""
# These leave the weights as they are, and reach the search.
SEARCH = """
decoder.beam=3 decoder.lm_weight=1.23 decoder.word_bonus=1.23 decoder.blank_penalty=1.23
decoder.oov_penalty=1.23
decoder.silence_margin=0.5
decoder.hotword_bonus=1.23
"""


def shape(run, name):
    return tuple(weights(run)[name].shape)


EFFECTS = {
    "data.hours=0.0005": lambda run: run.metrics[-1]["step"] == 2,
    "decoder.neural_weight=0.5": lambda run: "has no effect without" in (run.path / "train.log").read_text(),
    "features.bins=32": lambda run: shape(run, "mean") == (32,),
    "tokenizer.name=bpe": lambda run: "▁cad" in run.recognizer().tokenizer.tokens,
    "tokenizer.vocab_size=8 tokenizer=bpe": lambda run: run.recognizer().info.tokens == 8,
    "tokenizer.word_start=separate": lambda run: "▁" in run.recognizer().tokenizer.tokens,
    "model.loss=ctc": lambda run: shape(run, "output.bias") == (run.recognizer().info.tokens,),
    "model.cell=gru dropout=none dropout.gates.granularity=null": lambda run: (
        "layers.0.bias" not in weights(run)
    ),
    "model.backend=reference": lambda run: (
        json.loads((run.path / "run.json").read_text())["backend"] == "reference"
    ),
    "model.frontend=splice": lambda run: shape(run, "layers.0.input_weight")[2] == 5 * 24,
    "model.subsampling=2": lambda run: (
        len(run.recognizer().log_probs((torch.arange(16240.0) ** 2 / 20000).cos().numpy())) == 50
    ),
    "model.channels=3": lambda run: shape(run, "frontend.first.bias") == (3,),
    "model.lookahead=3": lambda run: shape(run, "frontend.linear.weight")[1] == 5 * 3 * 4,
    "model.layers=2": lambda run: "layers.1.bias" in weights(run),
    "model.cell_dim=20": lambda run: shape(run, "layers.0.projection_weight") == (2, 10, 20),
    "model.output_dim=6": lambda run: shape(run, "layers.0.projection_weight") == (2, 6, 32),
    "model.recurrent_dim=5": lambda run: shape(run, "layers.0.recurrent_weight") == (2, 128, 5),
    "model.bidirectional=false": lambda run: shape(run, "layers.0.bias")[0] == 1,
    "model.residual=false": lambda run: "norms.0.weight" not in weights(run),
    "model.peepholes=false": lambda run: "layers.0.peepholes" not in weights(run),
    "trainer.epochs=3": lambda run: len(run.metrics) == 3,
    "trainer.batch_seconds=1000": lambda run: run.metrics[-1]["step"] == 2,
    "trainer.threads=2": lambda run: "2 thread" in (run.path / "train.log").read_text(),
    "lm.name=none": lambda run: run.recognizer().lm is None,
    "lm.order=2": lambda run: len(run.recognizer().lm.counts) == 2,
    "lm.prune=[0,0,99]": lambda run: run.recognizer().lm.counts[2] == 0,
    "decoder.name=greedy": lambda run: {row["decoder"] for row in run.results} == {"greedy"},
    "decoder.hotwords=[dad]": lambda run: run.recognizer().info.decoder.hotwords == ["dad"],
    "stop_after=train": lambda run: run.metrics and not run.results,
    "report.audio=none": lambda run: "<audio" not in (run.path / "report.html").read_text(),
    "label=mine": lambda run: "mine" in (run.path / "report.html").read_text(),
}
# Keys that name files or presets, or the hardware, have tests of their own.
ELSEWHERE = """
data.unlabeled data.rounds decoder.output lm.neural lm.neural_tokens decoder.adapt
model.layer dropout.layers dropout.rates features.silence decoder.calibration augment.noise augment.rooms
data.language data.columns data.transcript_suffix data.tiers lm.transcript_weight lm.vocabulary
recipe run_dir corpus_dir data.corpus data.train data.dev data.test data.normalizer
tokenizer.lexicon model.name
dropout.name augment.name trainer.init_from trainer.device lm.text lm.arpa
"""


@functools.cache
def weights(run):
    return load_file(run.path / "model/model.safetensors")


@pytest.fixture(scope="module")
def train(tiny, tmp_path_factory):
    @functools.cache
    def train(overrides=""):
        folder = tmp_path_factory.mktemp("run")
        return Run.train(*tiny, *BASE, "trainer.precision=fp32", *overrides.split(), f"run_dir={folder}")

    return train


@pytest.fixture(autouse=True)
def no_curves(monkeypatch):
    monkeypatch.setattr("asrkit.reports.folder.RunView.metrics", [])


def test_every_key_is_listed_here():
    listed = [*TRAINING.split(), *SEARCH.split(), *ELSEWHERE.split(), *EFFECTS]
    assert {override.partition("=")[0] for override in listed} == set(values_of(Config()))


@pytest.mark.parametrize("override", TRAINING.split())
def test_a_training_key_changes_the_weights(train, override):
    assert not torch.equal(*(weights(run)["layers.0.input_weight"] for run in (train(), train(override))))


@pytest.mark.parametrize("override", SEARCH.split())
def test_a_search_key_reaches_the_decoder_alone(train, override):
    key, value = override.removeprefix("decoder.").split("=")
    assert getattr(train(override).recognizer().info.decoder, key) == float(value)
    torch.testing.assert_close(weights(train(override)), weights(train()), atol=0, rtol=0)


@pytest.mark.parametrize("override", EFFECTS)
def test_a_key_has_its_effect(train, override):
    assert EFFECTS[override](train(override)) and not EFFECTS[override](train())
