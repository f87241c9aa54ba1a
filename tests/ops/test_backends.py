"""One decision covers all kernels. The GPU here is a stand-in: only the decision is tested."""

import sys

import pytest
import torch

from asrkit import Run
from asrkit.errors import UserError
from asrkit.ops import backends, devices


def test_the_reference_is_plain_torch_throughout(tiny, tmp_path, monkeypatch):
    for name in ("", ".ctc", ".pooling"):
        monkeypatch.setitem(sys.modules, f"asrkit.ops.cpu{name}", None)
    monkeypatch.delattr(backends, "_fused_recurrence")
    first, second = Run.train(*tiny, "model.backend=reference", f"run_dir={tmp_path}").metrics
    assert second["train_loss"] < first["train_loss"]


def test_a_gpu_on_which_triton_cannot_build_gets_the_reference(monkeypatch, caplog):
    def build(device):
        raise RuntimeError("Python.h: No such file")

    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (9, 0))
    monkeypatch.setattr(backends, "_build_a_kernel", build)
    assert (
        backends.choose_backend("auto", torch.device("cuda", 7)) == "reference" and "Python.h" in caplog.text
    )
    with pytest.raises(UserError, match="C compiler"):
        backends.choose_backend("cuda", torch.device("cuda", 7))


@pytest.mark.parametrize(("visible", "cause"), [(1, "no kernel image"), (0, "CUDA_VISIBLE_DEVICES")])
def test_a_gpu_that_torch_cannot_use_is_passed_over_and_named(monkeypatch, caplog, tmp_path, visible, cause):
    def ones(*arguments, **options):
        raise RuntimeError("no kernel image is available")

    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: bool(visible))
    monkeypatch.setattr(torch.cuda, "device_count", lambda: visible)
    monkeypatch.setattr(torch, "ones", ones)
    monkeypatch.setattr(devices, "NVIDIA_DEVICE", tmp_path)
    assert devices.choose_device("auto").type == "cpu" and cause in caplog.text
    with pytest.raises(UserError, match=cause):
        devices.choose_device("cuda")


def test_a_rank_beyond_the_gpus_is_an_error(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setenv("LOCAL_RANK", "2")
    with pytest.raises(UserError, match="--nproc-per-node=2"):
        devices.choose_device("auto")
