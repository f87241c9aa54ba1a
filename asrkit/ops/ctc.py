"""The CTC loss, in float32, with the blank at 0."""

from importlib.util import find_spec

import torch
import torch.nn.functional as F
from torch import Tensor


def ctc_loss(log_probs: Tensor, lengths: Tensor, labels: Tensor, label_lengths: Tensor) -> Tensor:
    """Losses (B,), from log-softmax outputs (B, T, V) and labels (B, U); infinite where T is too short."""
    if log_probs.is_cuda and find_spec("triton"):
        from asrkit.ops.ctc_triton import TritonCtc

        return TritonCtc.apply(log_probs, lengths, labels, label_lengths)
    if log_probs.is_cpu and log_probs.dtype == torch.float32:
        from asrkit.ops.cpu.ctc import CpuCtc

        return CpuCtc.apply(log_probs, lengths, labels, label_lengths)
    return F.ctc_loss(log_probs.transpose(0, 1), labels, lengths, label_lengths, reduction="none")
