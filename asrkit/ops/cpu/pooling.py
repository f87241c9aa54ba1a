"""The front end's max-pooling and ReLU in one pass, without torch's tensor of indices."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from asrkit.ops.cpu.simd import LANES, at, load, store, where_greater
from asrkit.ops.cpu.threads import View, kernel


class PoolRelu(torch.autograd.Function):
    """`relu(max_pool2d(x, (1, 2)))` for (B, C, T, F), with channels last in memory."""

    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        x = x.permute(0, 2, 3, 1).contiguous()
        y = x.new_empty(*x.shape[:2], x.shape[2] // 2, x.shape[3])
        _pool(len(x), 8 * x.numel(), x, y)
        ctx.save_for_backward(x)
        return y.permute(0, 3, 1, 2)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_y: Tensor) -> Tensor:
        (x,), d_y = ctx.saved_tensors, d_y.permute(0, 2, 3, 1)
        d_x = torch.empty_like(x)
        d_x[:, :, 2 * d_y.shape[2] :] = 0
        _unpool(len(x), 8 * x.numel(), x, d_y if d_y.stride(3) == 1 else d_y.contiguous(), d_x)
        return d_x.permute(0, 3, 1, 2)


@kernel
def _pool(b: int, x: View, y: View) -> None:
    _, frames, bins, channels = y.shape
    for t in range(frames):
        for f in range(bins):
            for j in range(0, channels, LANES):
                n = channels - j
                first, second = load(at(x, b, t, 2 * f) + j, n), load(at(x, b, t, 2 * f + 1) + j, n)
                larger = where_greater(second, first, second, first + 0 * second)  # NaN if either is
                store(at(y, b, t, f) + j, where_greater(0, larger, 0, larger), n)


@kernel
def _unpool(b: int, x: View, d_y: View, d_x: View) -> None:
    _, frames, bins, channels = d_y.shape
    for t in range(frames):
        for f in range(bins):
            for j in range(0, channels, LANES):
                n = channels - j
                first, second = load(at(x, b, t, 2 * f) + j, n), load(at(x, b, t, 2 * f + 1) + j, n)
                d = where_greater(
                    where_greater(second, first, second, first), 0, load(at(d_y, b, t, f) + j, n), 0
                )
                store(at(d_x, b, t, 2 * f) + j, where_greater(second, first, 0, d), n)
                store(at(d_x, b, t, 2 * f + 1) + j, where_greater(second, first, d, 0), n)
