"""From fbank frames to the fewer, wider frames that the recurrent layers take.

Neither front end pads in time: output frame j depends on `context` frames to the left and right of input
frame j * subsampling, and the caller supplies them. So padding never leaks, and a stream needs only a buffer.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class ConvFrontend(nn.Module):
    """Two convolutions over time and frequency, each pooled in frequency, then one over time."""

    def __init__(self, bins: int, dim: int, subsampling: int, channels: int, lookahead: int) -> None:
        super().__init__()
        width, self.taps, self.output_dim = subsampling + 2, lookahead + 2, dim
        self.context = (width // 2 + 2 * subsampling, (width - 1) // 2 + (1 + lookahead) * subsampling)
        self.first = nn.Conv2d(1, channels, (width, 5), stride=(subsampling, 2), padding=(0, 2))
        self.second = nn.Conv2d(channels, channels, 3, padding=(0, 1))
        self.linear = nn.Linear(self.taps * ((bins + 1) // 8) * channels, dim)

    def forward(self, features: Tensor, backend: str) -> Tensor:
        """(B, left + T + right, bins) to (ceil(T / subsampling), B, dim)."""
        if not features.is_cpu or len(features) == 1:
            return self._convolve(features, backend)
        # End to end, the batch is one utterance of a standard length. Outputs across the joins are dropped.
        (batch, length, _), stride, context = features.shape, self.first.stride[0], sum(self.context)
        pitch = -(-length // stride)
        joined = F.pad(features, (0, 0, 0, pitch * stride - length)).flatten(0, 1)
        joined = F.pad(joined, (0, 0, 0, standard_size(batch * pitch) * stride + context - len(joined)))
        y = self._convolve(joined[None], backend)[: batch * pitch].view(batch, pitch, -1)
        return y[:, : -((context - length) // stride)].transpose(0, 1).contiguous()

    def _convolve(self, features: Tensor, backend: str) -> Tensor:
        if features.is_cpu:
            x = self.first(features[..., None].permute(0, 3, 1, 2))  # channels last
        else:  # cuDNN's gradient for a single input channel takes a seventh of a training step
            x = convolve_as_product(self.first, features)
        x = self._pool(self.second(self._pool(x, backend)), backend)
        return self.linear(_splice(x.permute(2, 0, 3, 1).flatten(2), self.taps, 1))

    def _pool(self, x: Tensor, backend: str) -> Tensor:
        if self.training and backend == "cpu" and x.dtype in (torch.float32, torch.bfloat16):
            from asrkit.ops.cpu.pooling import PoolRelu

            return PoolRelu.apply(x)
        return F.relu(F.max_pool2d(x, (1, 2)))


class SpliceFrontend(nn.Module):
    """Each kept frame with two neighbours on either side, as in the paper."""

    context = (2, 2)

    def __init__(self, bins: int, subsampling: int) -> None:
        super().__init__()
        self.subsampling, self.output_dim = subsampling, 5 * bins

    def forward(self, features: Tensor, backend: str) -> Tensor:
        """(B, 2 + T + 2, bins) to (ceil(T / subsampling), B, 5 * bins)."""
        return _splice(features.transpose(0, 1), 5, self.subsampling)


def convolve_as_product(conv: nn.Conv2d, features: Tensor) -> Tensor:
    """(B, T, bins) to (B, channels, T', bins'), for a convolution of one channel that pads only the bins."""
    patches = F.pad(features, (int(conv.padding[1]),) * 2)
    for axis, (size, stride) in enumerate(zip(conv.kernel_size, conv.stride, strict=True), 1):
        patches = patches.unfold(axis, size, stride)
    return F.linear(patches.flatten(3), conv.weight.flatten(1), conv.bias).permute(0, 3, 1, 2)


def standard_size(size: int) -> int:
    """`size` rounded up to one of 16 in an octave.

    On the CPU, oneDNN spends milliseconds compiling code for every new shape, and keeps megabytes with it.
    """
    step = 1 << max(size.bit_length() - 5, 0)
    return -(-size // step) * step


def _splice(x: Tensor, width: int, stride: int) -> Tensor:
    """(T, B, N) to (T', B, width * N), earliest frame first."""
    # Not `unfold`, whose backward pass is ten times slower.
    return torch.cat([x[tap : tap + 1 - width or None : stride] for tap in range(width)], 2)
