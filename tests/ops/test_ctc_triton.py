import os
import subprocess
import sys

import pytest
import torch
import torch.nn.functional as F


def compare_with_torch(device):
    from asrkit.ops.cuda.ctc import TritonCtc

    torch.manual_seed(0)
    logits = torch.randn(6, 14, 4, device=device, requires_grad=True)
    labels, weights = torch.randint(1, 4, (6, 5), device=device), torch.rand(5, device=device)
    lengths, counts = torch.tensor([[14, 11, 1, 6, 0, 3], [5, 4, 1, 0, 0, 5]], device=device)
    ours = TritonCtc.apply(logits.log_softmax(2), lengths, labels, counts)
    theirs = F.ctc_loss(
        logits.cpu().log_softmax(2).transpose(0, 1), labels.cpu(), lengths.cpu(), counts.cpu(), 0, "none"
    )
    torch.testing.assert_close(ours.cpu(), theirs)
    assert ours[5].isinf()
    gradients = [torch.autograd.grad(loss[:5].to(device) @ weights, logits)[0][:5] for loss in (ours, theirs)]
    torch.testing.assert_close(*gradients)


def test_triton_ctc_equals_torchs():
    pytest.importorskip("triton")
    if torch.cuda.is_available():
        compare_with_torch("cuda")
    else:  # Triton chooses its interpreter when it is imported
        subprocess.run([sys.executable, __file__], env=os.environ | {"TRITON_INTERPRET": "1"}, check=True)


if __name__ == "__main__":
    import interpreter  # noqa: F401

    compare_with_torch("cpu")
