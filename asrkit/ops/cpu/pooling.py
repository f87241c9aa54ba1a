"""The front end's max-pooling and ReLU in one pass, without torch's tensor of indices."""

from typing import Any

import torch
from torch import Tensor

from asrkit.ops.autograd import first_order
from asrkit.ops.cpu.simd import LANES, at, load, store, where_greater
from asrkit.ops.cpu.threads import View, kernel

FRAMES = 64  # of a task


class PoolRelu(torch.autograd.Function):
    """`relu(max_pool2d(x, (1, 2)))` for (B, C, T, F), with channels last in memory."""

    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        frames = x.permute(0, 2, 3, 1).flatten(0, 1).contiguous()
        y = x.new_empty(len(x), x.shape[2], x.shape[3] // 2, x.shape[1])
        _pool(-(-len(frames) // FRAMES), 8 * x.numel(), frames, y.flatten(0, 1))
        ctx.save_for_backward(frames)
        return y.permute(0, 3, 1, 2)

    @staticmethod
    @first_order
    def backward(ctx: Any, d_y: Tensor) -> Tensor:
        (frames,), d_y = ctx.saved_tensors, d_y.permute(0, 2, 3, 1).contiguous()
        d_x = torch.empty_like(frames)
        d_x[:, 2 * d_y.shape[2] :] = 0
        _unpool(-(-len(frames) // FRAMES), 8 * d_x.numel(), frames, d_y.flatten(0, 1), d_x)
        return d_x.unflatten(0, d_y.shape[:2]).permute(0, 3, 1, 2)


@kernel
def _pool(task: int, x: View, y: View) -> None:
    frames, bins, channels = y.shape
    for t in range(task * FRAMES, min((task + 1) * FRAMES, frames)):
        for j in range(0, channels, LANES):
            n = channels - j
            for f in range(bins):
                first, second = load(at(x, t, 2 * f) + j, n), load(at(x, t, 2 * f + 1) + j, n)
                larger = where_greater(second, first, second, first + 0 * second)  # NaN if either is
                store(at(y, t, f) + j, where_greater(0, larger, 0, larger), n)


@kernel
def _unpool(task: int, x: View, d_y: View, d_x: View) -> None:
    frames, bins, channels = d_y.shape
    for t in range(task * FRAMES, min((task + 1) * FRAMES, frames)):
        for j in range(0, channels, LANES):
            n = channels - j
            for f in range(bins):
                first, second = load(at(x, t, 2 * f) + j, n), load(at(x, t, 2 * f + 1) + j, n)
                larger = where_greater(second, first, second, first)
                d = where_greater(larger, 0, load(at(d_y, t, f) + j, n), 0)
                store(at(d_x, t, 2 * f) + j, where_greater(second, first, 0, d), n)
                store(at(d_x, t, 2 * f + 1) + j, where_greater(second, first, d, 0), n)
