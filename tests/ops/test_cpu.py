import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
import torch
import torch.nn.functional as F

from asrkit import LSTMP
from asrkit.ops import cpu, fused, reference
from asrkit.ops.cpu.pooling import PoolRelu
from asrkit.ops.ctc import ctc_loss
from asrkit.ops.types import Masks, State, Weights

recurrence = partial(fused.recurrence, cpu)

# frames, batch, directions, input, cell, output and recurrent size
SHAPES = [
    (1, 1, 1, 1, 1, 1, 1),
    (7, 3, 2, 5, 13, 7, 3),
    (9, 7, 1, 33, 70, 35, 35),
    (5, 53, 2, 16, 32, 16, 8),
    (21, 14, 2, 40, 131, 90, 67),
    (4, 5, 2, 6, 4, 256, 128),  # more is fed back than the gates hold
]
# Which of the axes (T, B, G, units) the masks have.
MASK_AXES = {"element": (1, 1, 1, 1), "frame": (1, 1, 1, 0), "sequence": (0, 1, 1, 1), "none": (0, 0, 0, 0)}


@pytest.fixture(autouse=True)
def three_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    yield
    torch.set_num_threads(before)


def problem(shape, masks="frame"):
    T, B, G, D, C, P, R = shape
    generator = torch.Generator().manual_seed(sum(shape))

    def normal(*size):
        return torch.randn(size, generator=generator)

    def mask(*middle, units):
        *rows, units = (n if has else 1 for n, has in zip((T, B, G, units), MASK_AXES[masks], strict=True))
        return (normal(*rows, *middle, units) > -1) * 0.9

    lengths = torch.randint(T + 1, (B,), generator=generator, dtype=torch.int32)
    lengths[B // 2] = T
    sizes = [(4 * C, D), (4 * C, R), (4 * C,), (3, C), (P, C), (P,)]
    weights = Weights(*(normal(G, *size) / size[-1] ** 0.5 for size in sizes))
    state = State(normal(B, G, C), normal(B, G, R))
    return normal(T, B, D), lengths, weights, Masks(mask(3, units=C), mask(units=R)), state


def results(function, x, lengths, weights, masks, state, passes=1):
    """Outputs, final state and every gradient."""
    x, *leaves = (tensor.clone().requires_grad_() for tensor in (x, *weights, *state))
    y, final = function(x, lengths, Weights(*leaves[:6]), masks, State(*leaves[6:]), 0.9)
    outputs = [y.float(), *final]
    loss = sum((part * torch.arange(part.numel()).view_as(part).cos()).sum() for part in outputs)
    for _ in range(passes):
        gradients = torch.autograd.grad(loss, [x, *leaves], retain_graph=True)
    return [*outputs, *gradients]


def assert_near(actual, expected, tolerance):
    for ours, theirs in zip(actual, expected, strict=True):
        torch.testing.assert_close(ours, theirs, rtol=0, atol=tolerance * max(theirs.abs().max().item(), 1))


@pytest.mark.parametrize("masks", MASK_AXES)
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_matches_reference(shape, masks):
    inputs = problem(shape, masks)
    assert_near(results(recurrence, *inputs), results(reference.recurrence, *inputs), 1e-5)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_bfloat16_matches_reference_to_its_rounding(shape):
    inputs = problem(shape)
    with torch.autocast("cpu", torch.bfloat16):
        actual = results(recurrence, *inputs)
    assert_near(actual, results(reference.recurrence, *inputs), 3e-2)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(
    "sizes", [(1, 1, 1), (5, 0, 3), (1, 3, 2), (97, 33, 65), (7, 1100, 530), (200, 531, 17)], ids=str
)
def test_product_is_exact_on_small_integers_in_any_layout(sizes, dtype):
    M, K, N = sizes
    torch.manual_seed(0)
    a, b = torch.randint(-3, 4, (2, M, K)).to(dtype), torch.randint(-3, 4, (2, K, N)).to(dtype)

    def layouts(tensor):
        amid_nan = F.pad(tensor, (1, 2), value=torch.nan)[..., 1:-2]
        return tensor, tensor.mT.contiguous().mT, amid_nan, torch.stack([tensor, tensor], -1)[..., 0]

    for left in layouts(a):
        for right in layouts(b):
            out = torch.full((2, M, N + 1), 0.5)
            cpu.product(left, right, out[..., :N])
            assert torch.equal(out[..., :N], a.float() @ b.float())
            assert (out[..., N] == 0.5).all()


@pytest.mark.parametrize("sizes", [(1, 1, 1, 1), (7, 5, 3, 2), (33, 70, 35, 35), (128, 256, 128, 64)])
@pytest.mark.parametrize("rows", [(1, 0), (1, 1), (3, 5), (1, 32)])
@torch.no_grad()
def test_a_few_frames_match_reference(sizes, rows, monkeypatch):
    torch.manual_seed(0)
    inputs, cells, outputs, fed_back = sizes
    options = {"output_dim": outputs, "recurrent_dim": fed_back, "decay": 0.9}
    layer = LSTMP(inputs, cells, **options, backend="reference").eval()
    for tensor in *layer.parameters(), layer.gate_keep:
        tensor.add_(torch.randn_like(tensor), alpha=0.1)
    x = torch.randn(rows[1], rows[0], inputs).transpose(0, 1)
    state = torch.randn(rows[0], 1, cells), torch.randn(rows[0], 1, fed_back)
    expected = layer(x), layer(x, state=state)
    layer.backend = "cpu"
    monkeypatch.delattr(fused, "_Layer")  # so the general path would fail
    torch.testing.assert_close((layer(x), layer(x, state=state)), expected, atol=1e-5, rtol=1e-5)


def test_same_bits_in_a_second_backward_pass_and_from_several_threads():
    inputs = problem(SHAPES[-1])
    expected = results(recurrence, *inputs)
    with ThreadPoolExecutor(3, initializer=torch.set_num_threads, initargs=[3]) as pool:
        for actual in pool.map(lambda passes: results(recurrence, *inputs, passes), [1, 2, 1, 2]):
            assert_near(actual, expected, 0)


@pytest.mark.parametrize("mixed", [False, True])
def test_nan_reaches_its_own_utterance_alone(mixed):
    x, lengths, *rest = problem(SHAPES[1])
    x[2, 1, 0] = torch.nan
    with torch.autocast("cpu", torch.bfloat16, enabled=mixed):
        y, *_, d_bias, _, _, _, _, _ = results(recurrence, x, lengths, *rest)
    assert y[2:, 1, 0].isnan().all() and y[:3, 1, 1].isnan().all() and d_bias.isnan().any()
    assert y[:, [0, 2]].isfinite().all()


def test_saturated_gates_stay_finite():
    x, *rest = problem(SHAPES[1])
    assert_near(
        results(recurrence, x * 1e6, *rest)[:3], results(reference.recurrence, x * 1e6, *rest)[:3], 1e-5
    )


@pytest.mark.parametrize(("frames", "width"), [(1, 0), (4, 3), (60, 16), (90, 33), (400, 150)])
def test_ctc_matches_torch(frames, width):
    torch.manual_seed(frames)
    logits = (3 * torch.randn(8, frames, 5)).requires_grad_()
    labels, scale = torch.randint(1, 5, (8, width)), torch.rand(8)
    lengths, counts = torch.randint(1, frames + 1, (8,)), torch.randint(width + 1, (8,))
    lengths[:2], counts[:3] = frames, torch.tensor([width, 0, width])
    loss = ctc_loss(logits.log_softmax(-1), lengths, labels, counts, "cpu")
    oracle = partial(F.ctc_loss, logits.double().log_softmax(-1).transpose(0, 1), labels, lengths, counts)
    torch.testing.assert_close(loss, oracle(reduction="none").float(), rtol=1e-5, atol=1e-5)
    expected = torch.autograd.grad(oracle(reduction="none", zero_infinity=True), logits, scale)
    assert_near(torch.autograd.grad(loss, logits, scale), expected, 1e-5 * frames)


def test_ctc_keeps_nan_and_takes_zero_probabilities():
    log_probs = torch.tensor([0.5, 0.5, 0]).log().repeat(3, 2, 1)
    log_probs[2, 0] = torch.nan
    loss = ctc_loss(
        log_probs, torch.tensor([2, 2, 2]), torch.tensor([[1], [2], [1]]), torch.tensor([1, 1, 1]), "cpu"
    )
    torch.testing.assert_close(loss, -torch.tensor([0.75, 0, torch.nan]).log(), equal_nan=True)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("shape", [(1, 1, 1, 2), (3, 19, 5, 7), (2, 32, 40, 20)], ids=str)
def test_pooling_equals_torch_with_ties_and_nan(shape, dtype):
    torch.manual_seed(0)
    x = torch.randint(-3, 4, shape).to(dtype).requires_grad_()
    ours, theirs = PoolRelu.apply(x), F.relu(F.max_pool2d(x, (1, 2)))
    d_y = torch.randn_like(theirs)
    assert_near([ours, *torch.autograd.grad(ours, x, d_y)], [theirs, *torch.autograd.grad(theirs, x, d_y)], 0)
    for place in (0, 1):
        assert PoolRelu.apply(x.index_fill(3, torch.tensor(place), torch.nan))[..., 0].isnan().all()


def test_processor_with_narrow_vectors_and_no_bfloat16():
    """Numba's generic target has 4 lanes, like NEON, and takes the branches that AVX-512 leaves out."""
    command = [sys.executable, "-m", "pytest", "-q", __file__, "-k", "bfloat16_matches or few_frames"]
    result = subprocess.run(command, env=os.environ | {"NUMBA_CPU_NAME": "generic"}, capture_output=True)
    assert result.returncode == 0, result.stdout.decode()
