"""CTC on the CPU, a vector of labels at a time. Torch's scalar loss would be a fifth of a training step."""

from typing import Any

import torch
from torch import Tensor

from asrkit.ops.autograd import first_order
from asrkit.ops.cpu.functions import clear, tanh
from asrkit.ops.cpu.simd import LANES, at, load, store, where_greater
from asrkit.ops.cpu.threads import View, inline, kernel

IMPOSSIBLE = -1e30  # a finite log of zero, whose differences are not NaN


class CpuCtc(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, log_probs: Tensor, lengths: Tensor, labels: Tensor, counts: Tensor) -> Tensor:
        (batch, frames, tokens), width = log_probs.shape, labels.shape[1]
        # The kernel checks no bounds.
        limits = (lengths, frames), (labels, tokens - 1), (counts, width)
        indices = (tensor.clamp(0, limit).long().contiguous() for tensor, limit in limits)
        log_probs = log_probs.contiguous()
        paths = log_probs.new_empty(batch, frames, width + LANES)
        rows = log_probs.new_full((batch, 6, width + 3 * LANES), IMPOSSIBLE)[..., LANES:]
        total, occupancy = log_probs.new_empty(batch), torch.zeros_like(log_probs)
        _sum_paths(batch, 100 * paths.numel(), log_probs, *indices, paths, rows, total, occupancy)
        ctx.save_for_backward(occupancy)
        return torch.where(total < IMPOSSIBLE / 2, torch.inf, -total)

    @staticmethod
    @first_order
    def backward(ctx: Any, d_loss: Tensor) -> tuple[Tensor | None, ...]:
        return ctx.saved_tensors[0] * -d_loss[:, None, None], None, None, None


@inline
def _exp(x: Any) -> Any:
    """For x up to about 0, with an absolute error of 1e-7."""
    t = tanh(0.5 * x)
    return (1 + t) / (1 - t)


@inline
def _log_add(a: Any, b: Any) -> Any:
    """log(1 + e^-d) is 2 artanh(z) with z = (1 - tanh(d / 2)) / (3 + tanh(d / 2)), which is at most 1 / 3."""
    t = tanh(0.5 * where_greater(a, b, a - b, b - a))
    z = (1 - t) / (3 + t)
    s = z * z
    series = ((((2 / 11 * s + 2 / 9) * s + 2 / 7) * s + 2 / 5) * s + 2 / 3) * s + 2
    return where_greater(a, b, a, b) + z * series


@inline
def _emissions(target: Any, frame: Any, labels: Any, count: int) -> Any:
    """Gather the labels' log-probabilities, and return the blank's."""
    for u in range(count):
        target[u] = frame[labels[u]]
    for u in range(0, count, LANES):
        store(target + u, where_greater(IMPOSSIBLE, load(target + u), IMPOSSIBLE, load(target + u)))
    return where_greater(IMPOSSIBLE, frame[0], IMPOSSIBLE, frame[0])


# fmt: off
@kernel
def _sum_paths(
    b: int, log_probs: View, lengths: View, labels: View, counts: View,
    paths: View, rows: View, total: View, occupancy: View,
) -> None:
    # fmt: on
    """One utterance's log-likelihood, and the share of its paths that emits each token in each frame."""
    text, count = at(labels, b), counts.data[b]
    label, blank, from_blank = at(rows, b, 0), at(rows, b, 1), at(rows, b, 5)  # blank u comes before label u
    emit, differs, share = at(rows, b, 2), at(rows, b, 3), at(rows, b, 4)
    clear(differs, count + LANES)
    for u in range(1, count):
        differs[u] = text[u] != text[u - 1]
    blank[0] = 0
    for t in range(lengths.data[b]):
        emit_blank = _emissions(emit, at(log_probs, b, t), text, count)
        for u in range(count // LANES * LANES, -1, -LANES):  # downward, so that it can work in place
            to_blank = _log_add(load(blank + u), load(label + (u - 1)))
            entering = where_greater(load(differs + u), 0, to_blank, load(blank + u))
            at_label = _log_add(load(label + u), entering) + load(emit + u)
            store(blank + u, to_blank + emit_blank)
            store(label + u, at_label)
            store(at(paths, b, t) + u, at_label)
    store(total.data + b, _log_add(load(blank + count), load(label + (count - 1))), 1)
    if total.data[b] < IMPOSSIBLE / 2:
        return

    # From here on, `label` and `blank` score the ways to finish.
    for u in range(count + LANES):
        label[u], blank[u] = 0 if u == count - 1 else IMPOSSIBLE, 0 if u == count else IMPOSSIBLE
    for t in range(lengths.data[b] - 1, -1, -1):
        emit_blank = _emissions(emit, at(log_probs, b, t), text, count)
        for u in range(0, count + 1, LANES):
            store(share + u, _exp(load(at(paths, b, t) + u) + load(label + u) - total.data[b]))
            store(label + u, load(label + u) + load(emit + u))
            store(blank + u, load(blank + u) + emit_blank)
            store(from_blank + u, _log_add(load(blank + u), load(label + u)))
        for u in range(0, count + 1, LANES):
            leaving = where_greater(load(differs + u + 1), 0, load(from_blank + u + 1), load(blank + u + 1))
            store(label + u, _log_add(load(label + u), leaving))
            store(blank + u, load(from_blank + u))
        frame, of_labels = at(occupancy, b, t), 0.0
        for u in range(count):
            frame[text[u]] += share[u]
            of_labels += share[u]
        frame[0] = 1 - of_labels
