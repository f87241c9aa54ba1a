import sys

import pytest
import torch

from asrkit.config.overrides import plan_jobs
from asrkit.data.augment import Augmentation
from asrkit.pipeline.prepare import prepare
from asrkit.training.epochs import SpeechEpoch
from asrkit.training.hardware import Hardware
from asrkit.training.objective import Objective
from asrkit.training.start import initial_model


@pytest.mark.parametrize("augment", ["none", "default"])
def test_rounding_a_batchs_shape_changes_neither_loss_nor_gradient(tiny, augment):
    [job] = plan_jobs([*tiny, f"augment={augment}", "dropout=none", "trainer.precision=fp32"])
    config, sets, tokenizer, *_ = prepare(job.config, Hardware(torch.device("cpu")))
    objective = Objective(
        initial_model(config, tokenizer, sets["train"]), config, tokenizer, sets["train"].texts
    )
    epoch, shapes = SpeechEpoch(config, sets["train"], tokenizer, 1), {}
    for position in range(len(epoch.batches)):
        results = []
        for rounded in (False, True):
            features, labels, counts, *augmentation = epoch.load(position, rounded).tensors
            loss = objective(features, labels, counts, *augmentation)
            results.append((loss, *torch.autograd.grad(loss, list(objective.parameters()))))
        torch.testing.assert_close(*results, atol=1e-3, rtol=1e-4)
        shape = features.shape, labels.shape
        assert shapes.setdefault(Augmentation(*augmentation).frames_kept.shape[1], shape) == shape


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_cuda_graphs_train_like_the_cpu_which_can_take_over(command, tiny, tmp_path, monkeypatch):
    arguments = [*tiny, "dropout=none", "trainer.precision=fp32", "trainer.epochs=3", "optim=adamw"]
    command("train", *arguments, f"run_dir={tmp_path}/cpu")
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr("asrkit.training.trainer.Trainer._choose_weights", lambda _: sys.exit(1))
        command("train", *arguments, "trainer.device=cuda", f"run_dir={tmp_path}/gpu")
    command("train", *arguments, f"run_dir={tmp_path}/gpu")
    cpu, gpu = (torch.load(tmp_path / name / "checkpoints/last.pt")["history"] for name in ("cpu", "gpu"))
    for key in ("train_loss", "dev_loss"):
        assert [row[key] for row in gpu] == pytest.approx([row[key] for row in cpu], rel=0.01)
