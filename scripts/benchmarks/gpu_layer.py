"""One layer on a GPU, forward and backward: the Triton kernels beside the Python loop and cuDNN.

All three take an input of 2R. Ours and the loop have peepholes, per-frame gate dropout and P = 2R. cuDNN has
neither of the first two, and P = R, so it does less work. Times are by the wall clock, launches included.
"""

import statistics
import time
import warnings

import torch
from torch import nn

from asrkit import LSTMP
from asrkit.models.dropout import Dropout

# Batch, frames, C and R.
SHAPES = {"small": (8, 100, 256, 64), "medium": (16, 400, 512, 128), "paper": (32, 150, 1024, 256)}


def milliseconds(layer: nn.Module, x: torch.Tensor, autocast: bool, repeats: int) -> float:
    """The median time of a training pass, after one to warm up."""
    times, d_y = [], None
    for _ in range(repeats + 1):
        torch.cuda.synchronize()
        start = time.perf_counter()
        with torch.autocast("cuda", torch.bfloat16, enabled=autocast):
            y, _ = layer(x)
        d_y = torch.randn_like(y) if d_y is None else d_y
        torch.autograd.grad(y, [x, *layer.parameters()], d_y)
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times[1:])


def compare(batch: int, frames: int, cell_dim: int, recurrent_dim: int, dtype: torch.dtype) -> list[float]:
    """The times of ours, the loop and cuDNN."""
    x = torch.randn(batch, frames, 2 * recurrent_dim, device="cuda", dtype=dtype, requires_grad=True)
    times = []
    for backend, repeats in ("cuda", 15), ("reference", 1):
        layer = LSTMP(2 * recurrent_dim, cell_dim, gate_dropout=Dropout(0.1, "frame"), backend=backend)
        times.append(milliseconds(layer.cuda(), x, dtype == torch.bfloat16, repeats))
    # Autocast would run cuDNN in float16, so its weights are converted instead. It prefers time first.
    cudnn = nn.LSTM(2 * recurrent_dim, cell_dim, proj_size=recurrent_dim).to("cuda", dtype)
    return [*times, milliseconds(cudnn, x.detach().transpose(0, 1).contiguous().requires_grad_(), False, 7)]


def main() -> None:
    if not torch.cuda.is_available():
        raise SystemExit("This benchmark needs a GPU.")
    warnings.filterwarnings("ignore", "RNN module weights")  # torch cannot flatten them in bfloat16
    print(
        f"{torch.cuda.get_device_name()}, torch {torch.__version__}, cuDNN {torch.backends.cudnn.version()}\n"
    )
    print("| Products | Shape | Batch | Ours, ms | Loop, ms | cuDNN, ms | Over the loop | Over cuDNN |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    for products in "bf16", "tf32", "fp32":
        # By default cuDNN's LSTM uses TF32 and torch's own products do not. Here both do the same.
        precision = "tf32" if products == "tf32" else "ieee"
        torch.backends.cuda.matmul.fp32_precision = torch.backends.cudnn.rnn.fp32_precision = precision
        dtype = torch.bfloat16 if products == "bf16" else torch.float32
        for name, (own_batch, *sizes) in SHAPES.items():
            for batch in own_batch, 64, 128:
                ours, loop, cudnn = compare(batch, *sizes, dtype)
                print(
                    f"| {products} | {name} | {batch} | {ours:.2f} | {loop:.0f} | {cudnn:.2f} "
                    f"| {loop / ours:.0f} | {cudnn / ours:.1f} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
