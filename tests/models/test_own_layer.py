import re
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from asrkit import Run
from asrkit.errors import UserError
from asrkit.training.trainer import Trainer

EXAMPLE = re.search(
    r"```python\n(.*?)```", (Path(__file__).parents[2] / "docs/own-layer.md").read_text(), re.DOTALL
)[1]


@pytest.fixture
def train(tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("zoneout.py").write_text(EXAMPLE)
    yield lambda *more: Run.train(*tiny, "model.layer._target_=zoneout.Zoneout", *more)
    sys.modules.pop("zoneout", None)


def weights(run):
    return load_file(run.path / "model/model.safetensors")


def test_the_manuals_layer_learns_resumes_and_follows_the_schedule(train, tone_corpus, monkeypatch):
    options = "model.layer.p=0.3", "trainer.epochs=12", "trainer.average=0.2"
    whole, end_epoch = train(*options, "run_dir=whole"), Trainer._end_epoch
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Trainer, "_end_epoch", lambda self: (end_epoch(self), self._save(), sys.exit()))
        train(*options, "run_dir=broken")
    torch.testing.assert_close(weights(train(*options, "run_dir=broken")), weights(whole), atol=0, rtol=0)
    assert whole.metrics[-1]["dev_loss"] < whole.metrics[0]["dev_loss"] / 2
    assert weights(whole)["layers.0.cells.1.layer.p"] < 0.15
    assert whole.decode() == whole.results
    with pytest.raises(UserError, match="Zoneout layers cannot be exported"):
        whole.export("out")


def test_other_source_is_another_arm(train, caplog):
    run = train("run_dir=exp/a", "model.layers=2")
    Path("zoneout.py").write_text(EXAMPLE + "# edited\n")
    with pytest.raises(UserError, match=r"data:\n  checksum of the layer's code: \w+ -> \w+\nSet"):
        train("run_dir=exp/a", "model.layers=2")
    run.recognizer()
    assert caplog.text.count("has changed since") == 1
    train("run_dir=exp/b", "model.layers=2")
    assert len(Run.compare("exp")["arms"]) == 2


def test_a_null_argument_differs_from_none_given(train):
    Path("zoneout.py").write_text(EXAMPLE.replace("p=0.1):", "p=0.1, limit=1):"))
    train("run_dir=run", "stop_after=train")
    with pytest.raises(UserError, match=r"model\.layer\.limit: None -> null"):
        train("run_dir=run", "stop_after=train", "model.layer.limit=null")


def test_a_strangers_layer_is_imported_only_when_allowed(train, tiny, tmp_path, monkeypatch):
    run = train("run_dir=theirs")
    del sys.modules["zoneout"]
    monkeypatch.setenv("ASRKIT_CACHE", str(tmp_path / "mine"))
    for use in run.recognizer, run.decode, lambda: Run.train(*tiny, "trainer.init_from=theirs"):
        with pytest.raises(UserError, match="ASRKIT_ALLOW_LAYERS"):
            use()
    assert "zoneout" not in sys.modules
    monkeypatch.setenv("ASRKIT_ALLOW_LAYERS", "zoneout.Zoneout")
    assert run.recognizer().sample_rate == 16000


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("model.layer.rate=1", "unexpected keyword argument 'rate'"),
        ("model.layer._target_=zoneout.Missing", "cannot import"),
        ("model.layer._target_=os.system", "not a subclass"),
        ("dropout=per_frame", "no gates dropout"),
        ("model=gru", "give one"),
    ],
)
def test_faults_are_named(train, override, message):
    with pytest.raises(UserError, match=message):
        train(override, "run_dir=run")


def test_dropout_by_layer(tiny, tmp_path):
    options = [*tiny, "model.layers=3", "dropout=combined", "dropout.schedule=constant", "stop_after=train"]
    run = Run.train(*options, "dropout.layers=[3,1]", "dropout.rates=[0.4,0.2]", f"run_dir={tmp_path}/run")
    assert [weights(run)[f"layers.{n}.gate_keep"][0].item() for n in range(3)] == pytest.approx([0.8, 1, 0.6])
    for override, message in (
        ("dropout.layers=[4]", "only 3 layers"),
        ("dropout.rates=[0.1]", "a rate for each"),
    ):
        with pytest.raises(UserError, match=message):
            Run.train(*options, override, f"run_dir={tmp_path}/other")
