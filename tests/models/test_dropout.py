import pytest
import torch

from asrkit import LSTMP
from asrkit.models.dropout import Dropout, gate_mask, scaled_mask


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def correlation(a, b):
    return torch.corrcoef(torch.stack([a.flatten(), b.flatten()]))[0, 1].abs()


@pytest.mark.parametrize(
    ("granularity", "shape"),
    [("element", (100, 100, 2, 100)), ("frame", (100, 100, 2, 1)), ("sequence", (1, 100, 2, 100))],
)
def test_scaled_masks_have_their_shape_rate_and_independence(granularity, shape):
    mask = scaled_mask(Dropout(0.2, granularity), torch.ones(()), (100, 100, 2, 100))
    assert mask.shape == shape
    assert mask.unique().tolist() == [0, 1.25]
    assert (mask == 0).float().mean() == pytest.approx(0.2, abs=0.01)
    for axis, size in enumerate(shape):
        if size > 1:
            assert correlation(mask.narrow(axis, 0, size - 1), mask.narrow(axis, 1, size - 1)) < 0.04


@pytest.mark.parametrize("coupled", [False, True])
def test_gate_masks_are_binary_and_coupled_ones_never_drop_both(coupled):
    mask = gate_mask(Dropout(0.3, "frame", coupled=coupled), torch.full((3,), 0.7), (200, 100, 2, 3, 16))
    assert mask.shape == (200, 100, 2, 3, 1)
    assert mask.unique().tolist() == [0, 1]
    i, f, o = (1 - mask).unbind(3)
    assert [gate.mean().item() for gate in (i, f, o)] == pytest.approx([0.3] * 3, abs=0.01)
    assert (i * f).mean() == (0 if coupled else pytest.approx(0.09, abs=0.01))
    assert max(correlation(i, o), correlation(f, o), correlation(o[:, :, 0], o[:, :, 1])) < 0.03


def test_only_the_named_gates_drop_and_evaluation_uses_the_rate_in_force():
    layer = LSTMP(3, 8, gate_dropout=Dropout(0.4, "element", gates="i"))
    layer.scale_dropout(0.5)
    assert layer._masks(200, 50).gates.mean((0, 1, 2, 4)).tolist() == pytest.approx([0.8, 1, 1], abs=0.01)
    restored = LSTMP(3, 8)
    restored.load_state_dict(layer.state_dict())
    assert restored.eval()._masks(5, 2).gates.flatten().tolist() == pytest.approx([0.8, 1, 1])


def test_output_dropout_does_not_reach_the_recurrence():
    layer, x = LSTMP(3, 16, output_dropout=Dropout(0.5)), torch.randn(4, 30, 3)
    dropped, whole = layer(x)[0], layer.eval()(x)[0]
    torch.testing.assert_close(dropped[dropped != 0], 2 * whole[dropped != 0])
    assert (dropped == 0).float().mean() == pytest.approx(0.5, abs=0.06)


@pytest.mark.parametrize("delay", [1, 3])
@pytest.mark.parametrize("granularity", ["element", "frame", "sequence"])
@pytest.mark.parametrize("place", ["gate_dropout", "output_dropout", "recurrent_dropout"])
def test_training_is_random_and_evaluation_is_not(place, granularity, delay):
    layer = LSTMP(3, 16, bidirectional=True, delay=delay, **{place: Dropout(0.5, granularity)})
    x = torch.randn(4, 10, 3)
    assert not torch.equal(layer(x)[0], layer(x)[0])
    assert torch.equal(layer.eval()(x)[0], layer(x)[0])
