import copy

import pytest
import torch

from asrkit.config import OptimConfig
from asrkit.training.optim import Muon, Optimizer


def test_muon_agrees_with_torchs():
    torch.manual_seed(0)
    ours = [torch.nn.Parameter(torch.randn(*shape)) for shape in [(24, 8), (24, 8), (6, 20)]]
    theirs, start = copy.deepcopy(ours), copy.deepcopy(ours)
    muon = Muon(ours, OptimConfig(muon_lr=0.1, weight_decay=0.05, max_norm=None), torch.float32)
    oracle = torch.optim.Muon(theirs, lr=0.1, weight_decay=0.05)
    muon.found_inf = torch.tensor(0.0)
    for _ in range(3):
        for a, b in zip(ours, theirs, strict=True):
            a.grad = torch.randn_like(a)
            b.grad = a.grad.clone()
        muon.step()
        oracle.step()
    for a, b, origin in zip(ours, theirs, start, strict=True):
        assert (a - b).norm() < 0.03 * (b - origin).norm()  # torch's iterates in bfloat16


@pytest.mark.parametrize(
    ("start", "limit", "low", "high"), [(0.1, 1.5, 1.499, 1.501), (0.5, 1.5, 1.9, 2.1), (0.1, None, 3, 99)]
)
def test_without_decay_muon_stops_a_matrix_at_the_limit_or_where_it_began(start, limit, low, high):
    torch.manual_seed(0)
    matrix = torch.nn.Parameter(start * torch.randn(2, 48, 16))  # rows of length 4 * start
    muon = Muon([matrix], OptimConfig(muon_lr=0.1, weight_decay=0, max_norm=limit), torch.float32)
    muon.found_inf = torch.tensor(0.0)
    for _ in range(50):
        matrix.grad = -matrix.detach()
        muon.step()
    assert low < matrix.square().sum(2).mean().sqrt() < high


@pytest.mark.parametrize("name", ["muon", "adamw", "rmsprop"])
def test_a_non_finite_step_leaves_no_trace(name):
    def train(scales):
        torch.manual_seed(0)
        model, x = torch.nn.Sequential(torch.nn.Linear(4, 6), torch.nn.Linear(6, 2)), torch.randn(8, 4)
        optimizer, skipped = Optimizer(model, OptimConfig(name=name), torch.float32), []
        for scale in scales:
            (scale * model(x).square().sum()).backward()
            skipped.append(optimizer.step(torch.ones(())).item())
        return model.state_dict(), skipped

    weights, skipped = train([1, torch.nan, torch.inf, 1])
    assert skipped == [0, 1, 1, 0]
    torch.testing.assert_close(weights, train([1, 1])[0], atol=0, rtol=0)
    assert not torch.equal(weights["0.weight"], train([1])[0]["0.weight"])
