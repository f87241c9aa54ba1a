from pathlib import Path

import numpy as np
import pytest
import torch

from asrkit import LSTMP
from asrkit.errors import UserError
from asrkit.models.dropout import Dropout
from asrkit.ops.types import Masks

VECTORS = sorted((Path(__file__).parents[1] / "fixtures" / "kaldi").glob("*.npz"))
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
BACKENDS = ["reference", "cpu", pytest.param("cuda", marks=needs_gpu)]


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("path", VECTORS, ids=lambda path: path.stem)
def test_reproduces_kaldi_vectors(path, backend, monkeypatch):
    v = {key: torch.tensor(value) for key, value in np.load(path).items()}
    device = "cuda" if backend == "cuda" else "cpu"
    frames, input_dim = v["x"].shape
    output_dim, cell_dim = v["w_proj"].shape
    layer = LSTMP(
        input_dim,
        cell_dim,
        output_dim=output_dim,
        recurrent_dim=int(v["recurrent_dim"]),
        bidirectional=bool(v["delay"] > 0),
        delay=abs(int(v["delay"])),
        decay=float(v["decay"]),
        backend=backend,
    ).to(device)
    w_input, w_recurrent = v["w_gates"].tensor_split([input_dim], 1)
    values = [w_input, w_recurrent, v["b_gates"], v["peepholes"], v["w_proj"], v["b_proj"]]
    for weight, value in zip(layer.weights, values, strict=True):
        weight.data.copy_(value)
    if "gate_masks" in v:

        def given_masks(padded_frames, batch):
            gates = torch.ones(padded_frames, 1, 1, 3, 1)
            gates[:frames, 0, 0, :, 0] = v["gate_masks"]
            return Masks(gates.to(device), torch.ones(1, 1, 1, 1, device=device))

        monkeypatch.setattr(layer, "_masks", given_masks)
    else:
        layer.gate_keep.fill_(1 - float(v["eval_dropout"]))
    y, _ = layer.eval()(v["x"][None].float().to(device))
    torch.testing.assert_close(y[0, :, -output_dim:].cpu(), v["y"].float(), atol=1e-5, rtol=0)


@pytest.mark.filterwarnings("ignore:LSTM with projections")
@pytest.mark.parametrize("backend", ["reference", "cpu"])
def test_equals_torch_lstm_on_ragged_batch(backend):
    torch.manual_seed(0)
    layer = LSTMP(5, 12, output_dim=7, recurrent_dim=7, bidirectional=True, peepholes=False, backend=backend)
    oracle = torch.nn.LSTM(5, 12, proj_size=7, bidirectional=True, batch_first=True)
    for g, suffix in enumerate(["_l0", "_l0_reverse"]):
        w = {name: getattr(oracle, name + suffix) for name in ("weight_ih", "weight_hh", "weight_hr")}
        bias = getattr(oracle, "bias_ih" + suffix) + getattr(oracle, "bias_hh" + suffix)
        layer.input_weight.data[g], layer.recurrent_weight.data[g] = w["weight_ih"], w["weight_hh"]
        layer.projection_weight.data[g], layer.bias.data[g] = w["weight_hr"], bias
    x, lengths = torch.randn(3, 9, 5), torch.tensor([9, 4, 1])
    packed = torch.nn.utils.rnn.pack_padded_sequence(x, lengths, batch_first=True)
    expected, _ = torch.nn.utils.rnn.pad_packed_sequence(oracle(packed)[0], batch_first=True)
    torch.testing.assert_close(layer(x, lengths)[0], expected, atol=1e-5, rtol=0)


@pytest.mark.parametrize("backend", ["reference", "cpu"])
@pytest.mark.parametrize("delay", [1, 2, 3])
def test_state_carries_over_any_chunking(backend, delay):
    torch.manual_seed(delay)
    layer = LSTMP(4, 10, delay=delay, decay=0.9, backend=backend)
    x = torch.randn(2, 13, 4)
    whole, whole_state = layer(x)
    state, parts = None, []
    for chunk in x.split([1, 0, 5, 2, 4, 1], 1):
        y, state = layer(chunk, state=state)
        parts.append(y)
    torch.testing.assert_close(torch.cat(parts, 1), whole)
    torch.testing.assert_close(state, whole_state)
    _, ragged_state = layer(x, torch.tensor([13, 5]))
    torch.testing.assert_close([part[1:] for part in ragged_state], list(layer(x[1:, :5])[1]))


def test_wrong_shapes_and_back_ends_are_errors():
    x = torch.randn(2, 3, 4)
    with pytest.raises(UserError, match="state must be"):
        LSTMP(4, 8)(x, state=(torch.zeros(1, 1, 8), torch.zeros(1, 1, 2)))
    with pytest.raises(UserError, match="lengths must be"):
        LSTMP(4, 8)(x, torch.tensor([3]))
    with pytest.raises(UserError, match="cuda back end cannot run"):
        LSTMP(4, 8, backend="cuda")(x)


def gradients(layer, x, lengths):
    x = x.clone().requires_grad_()
    y = layer(x, lengths)[0]
    return y, *torch.autograd.grad(y.square().sum(), [x, *layer.parameters()])


@pytest.mark.parametrize("backend", ["cpu", "reference"])
@pytest.mark.parametrize("options", [{"bidirectional": True}, {"delay": 2}])
def test_nan_in_the_padding_reaches_nothing(backend, options):
    layer, x, lengths = LSTMP(5, 8, backend=backend, **options), torch.randn(3, 9, 5), torch.tensor([9, 4, 0])
    poisoned = x.masked_fill((torch.arange(9) >= lengths[:, None])[..., None], torch.nan)
    torch.testing.assert_close(gradients(layer, poisoned, lengths), gradients(layer, x, lengths))


def test_a_second_derivative_is_right_or_refused():
    x = torch.randn(2, 4, 3, dtype=torch.float64, requires_grad=True)
    layer = LSTMP(3, 4, backend="reference").double()
    assert torch.autograd.gradgradcheck(lambda x: layer(x)[0], x)
    with pytest.raises(UserError, match="second derivative"):
        torch.autograd.grad(LSTMP(3, 4)(x.float())[0].sum(), x, create_graph=True)


def test_lengths_as_fractions_are_refused():
    with pytest.raises(UserError, match="whole numbers"):
        LSTMP(3, 4)(torch.randn(2, 4, 3), torch.tensor([1.0, 0.5]))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_weights_work(dtype):
    places = dict.fromkeys(["gate_dropout", "output_dropout", "recurrent_dropout"], Dropout(0.1))
    layer, x = LSTMP(5, 8, bidirectional=True, **places).eval(), torch.randn(2, 6, 5)
    expected = layer(x)[0]
    torch.testing.assert_close(layer.to(dtype)(x.to(dtype))[0], expected.to(dtype), atol=0.02, rtol=0)
    assert all(each.isfinite().all() for each in gradients(layer.train(), x.to(dtype), None))


def test_torch_export_goes_through_the_reference():
    layer, inputs = LSTMP(5, 8, bidirectional=True).eval(), (torch.randn(2, 4, 5), torch.tensor([4, 2]))
    exported, others = (
        torch.export.export(layer, inputs).module(),
        (torch.randn(2, 4, 5), torch.tensor([1, 3])),
    )
    torch.testing.assert_close(exported(*others)[0], layer(*others)[0])
