"""CTC-CRF's denominator on a GPU. A program takes one utterance; `ops/cpu/crf.py` names the variables."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from asrkit.ops.autograd import first_order

ROWS, ARCS = tl.constexpr(1024), tl.constexpr(8)  # the tile in which a sparse matrix is read
TINY = tl.constexpr(1e-18)  # added to every state, so that its backward variable cannot overflow


class TritonPartition(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, log_probs: Tensor, graph: Any) -> Tensor:
        (batch, frames, tokens), states = log_probs.shape, len(graph.tokens)
        paths, rows = log_probs.new_zeros(batch, frames + 1, states), log_probs.new_zeros(batch, 5, states)
        scales = log_probs.new_empty(batch, frames + 1)
        arrays = log_probs.exp().contiguous(), graph.tokens, graph.finals, *graph.entering, *graph.leaving
        sum_paths[(batch,)](*arrays, paths, rows, scales, frames, tokens, states, num_warps=32)
        by_token = graph.tokens[:, None] == torch.arange(1, tokens, device=log_probs.device)
        of_labels = paths[:, 1:] @ by_token.float()
        ctx.save_for_backward(torch.cat([1 - of_labels.sum(2, keepdim=True), of_labels], 2))
        return scales.log().sum(1)

    @staticmethod
    @first_order
    def backward(ctx: Any, d_total: Tensor) -> tuple[Tensor | None, ...]:
        return ctx.saved_tensors[0] * d_total[:, None, None], None


@triton.jit
def row_sums(first, columns, values, row, valid, vector):  # type: ignore[no-untyped-def]
    start, stop = tl.load(first + row, valid, 0), tl.load(first + row + 1, valid, 0)
    arc, total = start[:, None] + tl.arange(0, ARCS)[None, :], tl.zeros([ROWS, ARCS], tl.float32)
    left = tl.max(stop - start)
    while left > 0:
        inside = arc < stop[:, None]
        total += tl.load(values + arc, inside, 0.0) * tl.load(vector + tl.load(columns + arc, inside, 0))
        arc, left = arc + ARCS, left - ARCS
    return tl.sum(total, 1)


@triton.jit(do_not_specialize=["frames", "count", "states"])
def sum_paths(  # type: ignore[no-untyped-def]
    emitted, tokens, finals, in_first, in_columns, in_values, out_first, out_columns, out_values,
    paths, rows, scales, frames, count, states,
):  # fmt: skip
    """Leaves in `paths[t + 1]` the share of all paths that reads each state's token in frame t."""
    utterance = tl.program_id(0).to(tl.int64)
    emitted += utterance * frames * count
    paths += utterance * (frames + 1) * states
    scales += utterance * (frames + 1)
    rows += utterance * 5 * states
    tl.store(rows, 1.0)
    tl.store(rows + states, 1.0)
    tl.debug_barrier()
    t, inverse, ending = 0, 1.0, 0.0
    while t < frames:
        old, new = rows + t % 2 * 2 * states, rows + (t + 1) % 2 * 2 * states
        total, ending, start = 0.0, 0.0, 0
        while start < states:
            s = start + tl.arange(0, ROWS)
            valid = s < states
            arriving = row_sums(in_first, in_columns, in_values, s, valid, old)
            arriving += tl.load(paths + t * states + s, valid, 0.0)
            emit = tl.load(emitted + t * count + tl.load(tokens + s, valid, 0))
            label = tl.where(valid & (s > 0), arriving * inverse * emit + TINY, 0.0)
            blank = tl.load(old + s, valid, 0.0) * inverse * tl.load(emitted + t * count)
            blank = tl.where(valid, blank + TINY, 0.0)
            tl.store(paths + (t + 1) * states + s, label, valid)
            tl.store(new + s, label + blank, valid)
            tl.store(new + states + s, blank, valid)
            total += tl.sum(label + blank)
            ending += tl.sum((label + blank) * tl.load(finals + s, valid, 0.0))
            start += ROWS
        tl.store(scales + t, total)
        t, inverse = t + 1, 1 / total
        tl.debug_barrier()
    tl.store(scales + frames, ending * inverse)

    labels, blanks, entered = rows, rows + states, rows + 4 * states
    start = 0
    while start < states:
        s = start + tl.arange(0, ROWS)
        tl.store(labels + s, tl.load(finals + s, s < states, 0.0) / ending, s < states)
        tl.store(blanks + s, tl.load(finals + s, s < states, 0.0) / ending, s < states)
        start += ROWS
    tl.debug_barrier()
    while t > 0:
        t -= 1
        inverse = 1 / tl.load(scales + t - 1, t > 0, 1.0)
        start = 0
        while start < states:
            s = start + tl.arange(0, ROWS)
            valid = s < states
            after, share = tl.load(labels + s, valid, 0.0), paths + (t + 1) * states + s
            tl.store(share, tl.load(share, valid, 0.0) * after, valid)
            emit = tl.load(emitted + t * count + tl.load(tokens + s, valid, 0))
            tl.store(entered + s, after * emit * inverse, valid)
            start += ROWS
        tl.debug_barrier()
        start = 0
        while start < states:
            s = start + tl.arange(0, ROWS)
            valid = s < states
            onward = row_sums(out_first, out_columns, out_values, s, valid, entered)
            onward += tl.load(blanks + s, valid, 0.0) * inverse * tl.load(emitted + t * count)
            repeating = row_sums(out_first, out_columns, out_values, states + s, valid, entered)
            tl.store(labels + s, onward + tl.load(entered + s, valid, 0.0), valid)
            tl.store(blanks + s, onward + repeating, valid)
            start += ROWS
        tl.debug_barrier()
