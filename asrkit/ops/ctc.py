"""The CTC loss, in float32, with the blank at 0."""

import torch.nn.functional as F
from torch import Tensor


def ctc_loss(log_probs: Tensor, lengths: Tensor, labels: Tensor, counts: Tensor, backend: str) -> Tensor:
    """Losses (B,), from log-softmax outputs (B, T, V) and labels (B, U); infinite where T is too short."""
    if backend == "cuda":
        from asrkit.ops.cuda.ctc import TritonCtc

        return TritonCtc.apply(log_probs, lengths, labels, counts)
    if backend == "cpu":
        from asrkit.ops.cpu.ctc import CpuCtc

        return CpuCtc.apply(log_probs, lengths, labels, counts)
    return F.ctc_loss(log_probs.transpose(0, 1), labels, lengths, counts, reduction="none")
