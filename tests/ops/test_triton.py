"""The Triton kernels. Any machine interprets and compiles them; one with a GPU also runs them."""

import json
import os
import subprocess
import sys
from functools import partial
from types import SimpleNamespace

import pytest
import torch

from asrkit.errors import UserError
from asrkit.ops import fused, reference
from asrkit.ops.backends import choose_backend
from asrkit.ops.crf import UnitGraph, log_partition
from asrkit.ops.types import Masks, State, Weights

triton = pytest.importorskip("triton")

from triton.backends.compiler import GPUTarget  # noqa: E402

from asrkit.ops import cuda  # noqa: E402
from asrkit.ops.cuda.plan import Gpu, describe, fits  # noqa: E402

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
needs_gpu = pytest.mark.skipif(DEVICE == "cpu", reason="needs a GPU")
GPUS = {80: Gpu(108, 163 * 1024), 86: Gpu(28, 99 * 1024), 90: Gpu(132, 227 * 1024)}

# T, B, G, C, P, R and the kind of masks.
SMALL = {
    "smallest": (1, 1, 1, 1, 1, 1, "constant"),
    "one slice": (4, 18, 1, 20, 7, 7, "sequence"),
    "three slices": (4, 3, 2, 150, 11, 5, "element"),
    "relayed": (3, 3, 1, 131, 70, 65, "frame"),
}
LARGE = {
    "small": (120, 70, 2, 256, 128, 64, "frame"),
    "odd": (60, 21, 2, 333, 191, 95, "element"),
    "medium": (120, 33, 2, 512, 256, 128, "frame"),
    "paper": (40, 40, 1, 1024, 512, 256, "frame"),
}
kernels = partial(fused.recurrence, cuda)


def problem(T, B, G, C, P, R, masks="frame"):
    """Arguments of a recurrence. The lengths include T and, in a batch of three or more, zero."""
    torch.manual_seed(0)

    def normal(*shape, scale=1.0):
        return torch.randn(shape, device=DEVICE) * scale

    weights = Weights(
        normal(G, 4 * C, 8, scale=0.3),
        normal(G, 4 * C, R, scale=0.7 * R**-0.5),
        normal(G, 4 * C),
        normal(G, 3, C, scale=0.2),
        normal(G, P, C, scale=C**-0.5),
        normal(G, P, scale=0.3),
    )
    shapes = {
        "constant": [(1, 1, 1, 3, 1), (1, 1, 1, 1)],
        "frame": [(T, B, G, 3, 1), (T, B, G, 1)],
        "element": [(T, B, G, 3, C), (T, B, G, R)],
        "sequence": [(1, B, G, 3, C), (1, B, G, R)],
    }[masks]
    lengths = torch.randint(1, T + 1, (B,), device=DEVICE, dtype=torch.int32)
    lengths[0], lengths[2:3] = T, 0
    factors = Masks(*((normal(*shape) + 2).clamp(0, 1.1) * 0.8 for shape in shapes))
    return normal(T, B, 8), lengths, weights, factors, State(normal(B, G, C), normal(B, G, R)), 0.9


def results(recurrence, x, lengths, weights, masks, state, decay, dtype=torch.float32):
    """The output, the final state, and the gradients of the input, initial state and weights."""
    leaves = [tensor.detach().to(dtype).requires_grad_() for tensor in (x, *state, *weights)]
    y, final = recurrence(leaves[0], lengths, Weights(*leaves[3:]), masks, State(*leaves[1:3]), decay)
    torch.manual_seed(1)
    loss = sum((part * torch.randn(part.shape, device=DEVICE)).sum() for part in (y, *final))
    with torch.autocast(DEVICE, enabled=False):
        gradients = torch.autograd.grad(loss, leaves)
    names = ["y", *State._fields, "d_x", "d_cell", "d_state", *(f"d_{name}" for name in Weights._fields)]
    return dict(zip(names, (y, *final, *gradients), strict=True))


def errors(case, bf16=False):
    """The relative distance of each result from the reference's in float64."""
    arguments = problem(*case)
    expected = results(reference.recurrence, *arguments, dtype=torch.float64)
    with torch.autocast(DEVICE, torch.bfloat16, enabled=bf16):
        actual = results(kernels, *arguments)
    return {name: ((actual[name] - x).norm() / (x.norm() + 1e-9)).item() for name, x in expected.items()}


def assert_small(distances, bf16=False):
    assert all(distance < (1e-2 if bf16 else 1e-5) for distance in distances.values()), distances


@pytest.fixture(scope="module")
def interpreted():
    """In a process of its own, since Triton decides at import whether it interprets or compiles."""
    environment = os.environ | {"TRITON_INTERPRET": "1", "CUDA_VISIBLE_DEVICES": ""}
    return json.loads(subprocess.check_output([sys.executable, __file__], env=environment))


@pytest.mark.skipif(DEVICE == "cuda", reason="the same cases run on the GPU")
@pytest.mark.parametrize("name", SMALL)
def test_triton_interpreter_matches_reference(interpreted, name):
    assert_small(interpreted[name])


def compiled(monkeypatch, capability):
    """Make launches compile for an absent GPU and run nothing. The returned list collects the binaries."""
    driver = SimpleNamespace(
        get_current_device=lambda: capability,
        get_current_stream=lambda device: 0,
        get_current_target=lambda: GPUTarget("cuda", capability, 32),
    )
    binaries, run = [], triton.JITFunction.run
    monkeypatch.setattr(triton.runtime.driver, "_active", driver)
    monkeypatch.setattr(cuda, "describe", lambda device: GPUS[capability])
    monkeypatch.setattr(
        triton.JITFunction,
        "run",
        lambda *args, **options: binaries.append(run(*args, **options | {"warmup": True})),
    )
    return binaries


@pytest.mark.parametrize(
    ("capability", "sizes", "bf16"),
    [(80, (1024, 512, 256), False), (86, (150, 11, 5), True), (90, (256, 128, 64), True)],
    ids=["sm_80", "sm_86", "sm_90"],
)
def test_triton_compiles_once_for_all_lengths_and_batches(monkeypatch, capability, sizes, bf16):
    binaries = compiled(monkeypatch, capability)
    for frames, batch, masks in (1, 1, "constant"), (16, 16, "frame"), (3, 70, "frame"):
        with torch.autocast(DEVICE, torch.bfloat16, enabled=bf16):
            results(kernels, *problem(frames, batch, 2, *sizes, masks))
    assert sorted(binary.name for binary in set(binaries)) == ["backward", "forward"]
    for binary in binaries:
        assert f"sm_{capability}" in binary.asm["ptx"]
        assert binary.metadata.shared <= GPUS[capability].shared_bytes


def test_triton_compiles_the_crf_denominator(monkeypatch):
    binaries = compiled(monkeypatch, 80)
    graph = UnitGraph.of(torch.tensor([[0, 1], [0, 1]]), torch.full((2, 2), 0.5))
    log_partition(torch.zeros(1, 3, 2), torch.tensor([3]), graph, "cuda")
    assert "sm_80" in binaries[0].asm["ptx"] and binaries[0].metadata.shared <= GPUS[86].shared_bytes


def test_triton_size_limits_are_the_documented_ones():
    for capability, limit in (80, 256), (86, 256), (90, 512):
        assert fits(limit, GPUS[capability]) and not fits(limit + 1, GPUS[capability])


@needs_gpu
def test_triton_leaves_oversized_layers_to_the_reference():
    assert choose_backend("auto", torch.device("cuda"), recurrent_dim=64) == "cuda"
    assert choose_backend("auto", torch.device("cuda"), recurrent_dim=4096) == "reference"
    with pytest.raises(UserError, match="too large"):
        choose_backend("cuda", torch.device("cuda"), recurrent_dim=4096)


@needs_gpu
@pytest.mark.parametrize("bf16", [False, True], ids=["fp32", "bf16"])
@pytest.mark.parametrize("name", [*SMALL, *LARGE])
def test_triton_matches_reference(name, bf16):
    assert_small(errors((SMALL | LARGE)[name], bf16), bf16)


@needs_gpu
def test_triton_runs_step_by_step_on_too_few_multiprocessors(monkeypatch):
    monkeypatch.setattr(cuda, "describe", lambda device: describe(device)._replace(multiprocessors=2))
    assert_small(errors(SMALL["relayed"]))


@needs_gpu
def test_triton_repeats_bit_for_bit_and_indexes_past_two_to_the_31():
    """A word read too early, or an index that wraps, would set copies of one utterance apart."""
    if torch.cuda.mem_get_info()[0] < 30e9:
        pytest.skip("needs 30 GB")
    x, lengths, weights, masks, state, decay = problem(2100, 1, 2, 512, 256, 128, "constant")
    x = x.repeat(1, 256, 1).requires_grad_()
    state = State(*(part.repeat(256, 1, 1).requires_grad_() for part in state))
    with torch.autocast("cuda", torch.bfloat16):
        y, _ = kernels(x, lengths.repeat(256), weights, masks, state, decay)
        expected, _ = kernels(x[:, :1], lengths, weights, masks, State(*(part[:1] for part in state)), decay)
    d_cell, d_recurrent = torch.autograd.grad(y, state, expected.detach().expand_as(y))
    assert (y == y[:, :1]).all() and (d_cell == d_cell[0]).all() and (d_recurrent == d_recurrent[0]).all()
    torch.testing.assert_close(y[:, :1], expected, atol=0.05, rtol=0)


if __name__ == "__main__":
    import interpreter  # noqa: F401

    # With NumPy 2.4, the interpreter of Triton 3.6 cannot turn the bounds of a loop into integers.
    cuda.kernels.range = lambda *bounds: range(*(bound.handle.data.item() for bound in bounds))
    print(json.dumps({name: errors(case) for name, case in SMALL.items()}))
