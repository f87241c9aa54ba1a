"""CTC-CRF's denominator on the CPU. All utterances walk the same graph, so each takes a lane of a vector."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from asrkit.ops.autograd import first_order
from asrkit.ops.cpu.functions import clear
from asrkit.ops.cpu.simd import LANES, at, load, splat, store
from asrkit.ops.cpu.threads import View, inline, kernel

TINY = 1e-18  # added to every state, because some processors take a hundred times longer on denormal numbers


class CpuPartition(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, log_probs: Tensor, graph: Any) -> Tensor:
        (batch, frames, tokens), states = log_probs.shape, len(graph.tokens)
        groups = -(-batch // LANES)
        emitted = F.pad(log_probs.exp(), (0, 0, 0, 0, 0, groups * LANES - batch), value=1 / tokens)
        emitted = emitted.view(groups, LANES, frames, tokens).permute(0, 2, 3, 1).contiguous()
        paths, rows = (
            emitted.new_empty(groups, frames + 1, states, LANES),
            emitted.new_empty(groups, 3, 2 * states, LANES),
        )
        scales, occupancy = emitted.new_empty(groups, frames + 1, LANES), torch.zeros_like(emitted)
        arrays = emitted, graph.tokens, graph.finals, *graph.entering, *graph.leaving
        _sum_paths(groups, 100 * paths.numel(), *arrays, paths, rows, scales, occupancy)
        ctx.save_for_backward(occupancy.permute(0, 3, 1, 2).flatten(0, 1)[:batch])
        return scales.log().sum(1).flatten()[:batch]

    @staticmethod
    @first_order
    def backward(ctx: Any, d_total: Tensor) -> tuple[Tensor | None, ...]:
        return ctx.saved_tensors[0] * d_total[:, None, None], None


@inline
def _row_sum(first: Any, columns: Any, values: Any, row: int, vectors: Any) -> Any:
    even, odd, stop = splat(0.0), splat(0.0), first.data[row + 1]
    for arc in range(first.data[row], stop - 1, 2):  # two sums hide the latency of one
        even += values.data[arc] * load(vectors + LANES * columns.data[arc])
        odd += values.data[arc + 1] * load(vectors + LANES * columns.data[arc + 1])
    if (stop - first.data[row]) & 1:
        even += values.data[stop - 1] * load(vectors + LANES * columns.data[stop - 1])
    return even + odd


# fmt: off
@kernel
def _sum_paths(
    g: int, emitted: View, tokens: View, finals: View,
    in_first: View, in_columns: View, in_values: View, out_first: View, out_columns: View, out_values: View,
    paths: View, rows: View, scales: View, occupancy: View,
) -> None:
    # fmt: on
    """`paths[t + 1]` holds the paths that read a state's token in frame t. `scales` keep the sums near 1."""
    frames, states = emitted.shape[1], tokens.shape[0]
    half = states * LANES
    old, new = at(rows, g, 0), at(rows, g, 1)  # by source: all paths in a state, then those after a blank
    clear(old, 2 * half)
    clear(at(paths, g, 0), half)
    store(old, 1.0)
    store(old + half, 1.0)
    inverse = splat(1.0)
    for t in range(frames):
        frame, before, after, total = at(emitted, g, t), at(paths, g, t), at(paths, g, t + 1), splat(0.0)
        emit_blank = load(frame) * inverse
        for s in range(states):
            place = s * LANES
            arriving = _row_sum(in_first, in_columns, in_values, s, old) + load(before + place)
            label = arriving * inverse * load(frame + LANES * tokens.data[s]) + TINY * (s > 0)
            blank = load(old + place) * emit_blank + TINY
            store(after + place, label)
            store(new + place, label + blank)
            store(new + (half + place), blank)
            total += label + blank
        store(at(scales, g, t), total)
        old, new, inverse = new, old, 1 / total
    ending = splat(0.0)
    for s in range(states):
        ending += finals.data[s] * load(old + s * LANES)
    store(at(scales, g, frames), ending * inverse)

    # From here on, the rows score the ways to finish after a state's token and after a blank.
    label, blank, entered = old, old + half, at(rows, g, 2)
    for s in range(states):
        store(label + s * LANES, finals.data[s] / ending)
        store(blank + s * LANES, finals.data[s] / ending)
    for t in range(frames - 1, -1, -1):
        frame, after, shares = at(emitted, g, t), at(paths, g, t + 1), at(occupancy, g, t)
        of_labels = splat(0.0)
        inverse = 1 / load(at(scales, g, t - 1)) if t else splat(1.0)
        for s in range(states):
            place, token = s * LANES, LANES * tokens.data[s]
            share = load(after + place) * load(label + place)
            store(shares + token, load(shares + token) + share)
            of_labels += share
            store(entered + place, load(label + place) * load(frame + token) * inverse)
        store(shares, 1 - of_labels)
        emit_blank = load(frame) * inverse
        for s in range(states):
            place = s * LANES
            onward = _row_sum(out_first, out_columns, out_values, s, entered) + TINY
            onward += load(blank + place) * emit_blank
            store(label + place, onward + load(entered + place))
            store(blank + place, onward + _row_sum(out_first, out_columns, out_values, states + s, entered))
