"""One LSTMP layer on the CPU, beside nn.LSTM(proj_size=R) and Kaldi's nnet3-train (if it is on PATH).

All take an input of 2R. Ours has peepholes, per-frame gate dropout and P = 2R. nn.LSTM has neither of the
first two, and P = R. Kaldi's layer has no dropout or input gradient, and plain affine components, which spare
it most of its natural gradient. Times are medians by the wall clock; ratios are of float32 to float32.
"""

import os
import random
import shutil
import statistics
import subprocess
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from torch import Tensor, nn

from asrkit import LSTMP, cli
from asrkit.models.dropout import Dropout
from asrkit.ops.cpu import product

# Batch, frames, C, R and directions.
Shape = tuple[int, int, int, int, int]
ANCHORS = {"small": (8, 100, 256, 64, 1), "medium": (16, 400, 512, 128, 1), "paper": (32, 150, 1024, 256, 1)}
INFERENCE = [(1, 500, 256, 64, 1), (1, 500, 256, 64, 2), (1, 500, 1024, 256, 1), (1, 4, 256, 64, 1)]

KALDI_LAYER = """\
input-node name=input dim={P}
component name=gates type=AffineComponent input-dim={inputs} output-dim={gates}
component name=cell type=LstmNonlinearityComponent cell-dim={C}
component name=projection type=AffineComponent input-dim={C} output-dim={P}
component-node name=gates component=gates input=Append(input, IfDefined(Offset(r, -1)))
component-node name=cell component=cell input=Append(gates, IfDefined(Offset(c, -1)))
dim-range-node name=c input-node=cell dim-offset=0 dim={C}
dim-range-node name=m input-node=cell dim-offset={C} dim={C}
component-node name=h component=projection input=m
dim-range-node name=r input-node=h dim-offset=0 dim={R}
output-node name=output input=h objective=quadratic
"""


def odd_shapes(count: int) -> list[Shape]:
    draw = random.Random(0).randint
    cells = [draw(200, 520) for _ in range(count)]
    return [(draw(3, 24), draw(60, 200), cell, cell // 4, 1 + index % 2) for index, cell in enumerate(cells)]


def milliseconds(function: Callable[[], object]) -> float:
    """The median of three calls or a third of a second, whichever is longer, after one to warm up."""
    function()
    times: list[float] = []
    while len(times) < 3 or sum(times) < 0.3:
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times)


def layer_milliseconds(layer: nn.Module, x: Tensor, training: bool, bfloat16: bool = False) -> float:
    def forward() -> Tensor:
        with torch.autocast("cpu", torch.bfloat16, enabled=bfloat16):
            return layer(x)[0]

    layer.train(training)
    if not training:
        with torch.no_grad():
            return milliseconds(lambda: layer(x))
    d_y = torch.randn_like(forward())
    return milliseconds(lambda: torch.autograd.grad(forward(), [x, *layer.parameters()], d_y))


def timers(shape: Shape, training: bool) -> list[Callable[..., float]]:
    """For our layer and torch's, each with its input laid out as it likes best: time first."""
    batch, frames, cell, size, directions = shape
    x = torch.randn(frames, batch, 2 * size, requires_grad=training)
    ours = LSTMP(
        2 * size,
        cell,
        output_dim=2 * size,
        recurrent_dim=size,
        bidirectional=directions == 2,
        gate_dropout=Dropout(0.1, "frame"),
        backend="cpu",
    )
    peer = nn.LSTM(2 * size, cell, proj_size=size, bidirectional=directions == 2)
    timer = partial(layer_milliseconds, training=training)
    return [partial(timer, ours, x.transpose(0, 1)), partial(timer, peer, x)]


def kaldi_milliseconds(shape: Shape, extra_batches: int) -> float:
    """What one more minibatch adds to a run of nnet3-train."""
    batch, frames, cell, size, _ = shape
    with tempfile.TemporaryDirectory() as folder:

        def run(*command: str) -> float:
            start, threads = time.perf_counter(), {"OMP_NUM_THREADS": str(torch.get_num_threads())}
            subprocess.run(command, cwd=folder, env=os.environ | threads, check=True, capture_output=True)
            return time.perf_counter() - start

        layer = KALDI_LAYER.format(C=cell, R=size, P=2 * size, inputs=3 * size, gates=4 * cell)
        Path(folder, "layer").write_text(layer)
        rows = "\n".join(
            " ".join(f"{value:.2f}" for value in row) for row in torch.randn(frames, 2 * size).tolist()
        )
        Path(folder, "x").write_text("".join(f"u{index:03} [\n{rows} ]\n" for index in range(batch)))
        run("nnet3-init", "layer", "model")
        sizes = f"--num-frames={frames}", f"--num-targets={2 * size}", "--compress=false"
        run("nnet3-get-egs-dense-targets", *sizes, "ark:x", "ark:x", "ark:examples")
        run("nnet3-merge-egs", f"--minibatch-size={batch}", "ark:examples", "ark:one")
        Path(folder, "more").write_bytes(Path(folder, "one").read_bytes() * (1 + extra_batches))
        one, more = (
            run("nnet3-train", "--use-gpu=no", "model", f"ark:{name}", "out") for name in ("one", "more")
        )
    return 1000 * (more - one) / extra_batches


def peak_gigaflops(dtype: torch.dtype = torch.float32) -> float:
    """The best rate that torch's matrix product or ours reaches on any of a few large shapes."""
    rates: dict[Callable[..., object], float] = {torch.bmm: 0.0, product: 0.0}
    for rows, depth, columns in (2304, 2304, 2304), (9216, 256, 1024), (9216, 1024, 256):
        a, b = torch.randn(1, rows, depth, dtype=dtype), torch.randn(1, depth, columns, dtype=dtype)
        out = a.new_empty(1, rows, columns)
        for function, best in rates.items():
            spent = milliseconds(partial(function, a, b, out=out))
            rates[function] = max(best, 2 * rows * depth * columns / 1e6 / spent)
    theirs, ours = rates.values()
    print(
        f"Peak of {dtype} on {torch.get_num_threads()} threads: torch {theirs:.0f}, ours {ours:.0f} GFLOP/s\n"
    )
    return max(theirs, ours)


def print_row(*cells: object) -> None:
    print("|", " | ".join(f"{c:.2f}" if isinstance(c, float) else str(c) for c in cells), "|", flush=True)


def main() -> None:
    warnings.filterwarnings("ignore", "LSTM with projections")
    cli.take_over_process()
    torch.manual_seed(0)
    peak, odd_ratios = peak_gigaflops(), []
    columns = ["Ours, ms", "nn.LSTM, ms", "Over nn.LSTM"]
    print_row(
        "Training",
        "B, T, C, R, directions",
        *columns,
        "Share of peak",
        "Kaldi, ms",
        "Over Kaldi",
        "Ours in bf16, ms",
    )
    print_row("---", "---", *["--:"] * 7)
    for name, shape in [*ANCHORS.items(), *(("odd", shape) for shape in odd_shapes(8))]:
        batch, frames, cell, size, directions = shape
        time_ours, time_peer = timers(shape, training=True)
        ours, peer = time_ours(), time_peer()
        share = 6 * batch * frames * directions * 14 * cell * size / 1e6 / ours / peak  # 14 C R weights
        kaldi: list[object] = ["absent" if name in ANCHORS else "", ""]
        if name not in ANCHORS:
            odd_ratios.append(peer / ours)
        elif shutil.which("nnet3-train"):
            spent = kaldi_milliseconds(shape, 20 if name == "small" else 3)
            kaldi = [spent, spent / ours]
        print_row(name, shape, ours, peer, peer / ours, f"{share:.0%}", *kaldi, time_ours(bfloat16=True))
    print(f"\nOdd shapes over nn.LSTM, geometric mean: {statistics.geometric_mean(odd_ratios):.2f}\n")

    print_row("Inference: B, T, C, R, directions", *columns)
    print_row("---", *["--:"] * 3)
    for shape in INFERENCE:
        ours, peer = (timer() for timer in timers(shape, training=False))
        print_row(shape, ours, peer, peer / ours)


if __name__ == "__main__":
    main()
