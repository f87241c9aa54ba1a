"""CTC on a GPU. Torch's own loss reads the lengths on the host, which stalls every step."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from asrkit.ops.autograd import first_order

IMPOSSIBLE = tl.constexpr(-1e30)  # a finite log of zero, whose differences are not NaN


class TritonCtc(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, log_probs: Tensor, lengths: Tensor, labels: Tensor, label_lengths: Tensor
    ) -> Tensor:
        (batch, frames, tokens), width = log_probs.shape, labels.shape[1]
        paths, total = log_probs.new_full((2, batch, frames, width), -torch.inf), log_probs.new_empty(batch)
        inputs = (tensor.contiguous() for tensor in (log_probs, lengths, labels, label_lengths))
        block = max(triton.next_power_of_2(width + 1), 512)
        sum_paths[batch, 2](*inputs, paths, total, frames, tokens, width, block, num_warps=8)
        ctx.save_for_backward(paths, total, labels, lengths)
        ctx.tokens = tokens
        return torch.where(total < IMPOSSIBLE.value / 2, torch.inf, -total)

    @staticmethod
    @first_order
    def backward(ctx: Any, d_loss: Tensor) -> tuple[Tensor | None, ...]:
        paths, total, labels, lengths = ctx.saved_tensors
        by_label = (paths.sum(0) - total[:, None, None]).exp_()
        occupancy = by_label.new_zeros(*by_label.shape[:2], ctx.tokens)
        occupancy.scatter_add_(2, labels[:, None].expand_as(by_label), by_label)
        valid = torch.arange(paths.shape[2], device=paths.device) < lengths[:, None]
        occupancy[..., 0] = valid.float() - by_label.sum(2)
        return occupancy * -d_loss[:, None, None], None, None, None


@triton.jit
def log_add(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    return tl.maximum(a, b) + tl.log(1 + tl.exp(-tl.abs(a - b)))


@triton.jit(do_not_specialize=["frames", "tokens", "width"])
def sum_paths(  # type: ignore[no-untyped-def]
    log_probs, lengths, labels, label_lengths, paths, total, frames, tokens, width, BLOCK: tl.constexpr
):
    """One utterance's forward or backward variables at its labels; backward is forward, mirrored.

    Only the forward ones include their own frame's emission, so that the two add up to a path's score.
    """
    row, mirrored = tl.program_id(0).to(tl.int64), tl.program_id(1) == 1
    length, count = tl.load(lengths + row).to(tl.int32), tl.load(label_lengths + row).to(tl.int32)
    u = tl.arange(0, BLOCK)
    before = tl.maximum(u - 1, 0)
    place = tl.where(mirrored, count - 1 - u, u)
    label = tl.load(labels + row * width + place, u < count, 0).to(tl.int32)
    differs = label != tl.gather(label, before, 0)
    log_probs += row * frames * tokens
    paths += (tl.program_id(1) * tl.num_programs(0) + row) * frames * width

    at_blank = tl.where(u == 0, 0.0, IMPOSSIBLE)  # the blank before label u
    at_label = tl.full([BLOCK], IMPOSSIBLE, tl.float32)
    t, stride = tl.where(mirrored, length - 1, 0), tl.where(mirrored, -1, 1)
    emit_label = tl.load(log_probs + t * tokens + label, length > 0, 0.0)
    emit_blank = tl.load(log_probs + t * tokens, length > 0, 0.0)
    left = length
    while left > 0:
        left -= 1
        next_label = tl.load(log_probs + (t + stride) * tokens + label, left > 0, 0.0)
        next_blank = tl.load(log_probs + (t + stride) * tokens, left > 0, 0.0)
        to_blank = log_add(at_blank, tl.where(u > 0, tl.gather(at_label, before, 0), IMPOSSIBLE))
        to_label = log_add(at_label, tl.where(differs, to_blank, at_blank))
        at_blank, at_label = to_blank + emit_blank, to_label + emit_label
        tl.store(paths + t * width + place, tl.where(mirrored, to_label, at_label), u < count)
        t, emit_label, emit_blank = t + stride, next_label, next_blank
    ends = log_add(at_blank, tl.where(u > 0, tl.gather(at_label, before, 0), IMPOSSIBLE))
    tl.store(total + row, tl.sum(tl.where(u == count, ends, 0.0)), tl.program_id(1) == 0)
