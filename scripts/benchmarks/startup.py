"""How long commands take to answer, and the first compilation of each group of kernels."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

LAYER = "import asrkit, torch; asrkit.LSTMP(8, 64)(torch.randn(2, 9, 8))[0].sum().backward()"
TINY_RUN = "-m asrkit.train trainer.epochs=1 model.layers=1 model.cell_dim=16 model.channels=4"


def seconds(*arguments: object, status: int = 0, repeats: int = 3, **environment: str) -> float:
    """The best wall time of a Python command that ends with `status`."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = subprocess.run(
            [sys.executable, *map(str, arguments)], capture_output=True, env=os.environ | environment
        )
        times.append(time.perf_counter() - start)
        if result.returncode != status:
            raise SystemExit(result.stderr.decode())
    return min(times)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        text = Path(scratch, "text")
        text.write_text("".join(f"u{n} turn on light number {n}\n" for n in range(100)))
        rows = {
            "`train --help`": seconds("-m", "asrkit.train", "--help"),
            "A config error": seconds("-m", "asrkit.train", "dropout.p=2", status=1),
            "`score`, 100 utterances": seconds("-m", "asrkit.score", text, text),
        }
        seconds(*TINY_RUN.split(), f"run_dir={scratch}/features", "stop_after=check", repeats=1)
        cold, warm = (seconds("-c", LAYER, repeats=1, NUMBA_CACHE_DIR=f"{scratch}/layer") for _ in range(2))
        rows["First compilation: the layer"] = cold - warm
        cold, warm = (
            seconds(*TINY_RUN.split(), f"run_dir={scratch}/{n}", repeats=1, NUMBA_CACHE_DIR=f"{scratch}/run")
            for n in range(2)
        )
        rows["First compilation: all that a run needs"] = cold - warm
    print("| What | Seconds |\n|---|--:|")
    for name, spent in rows.items():
        print(f"| {name} | {spent:.2f} |")


if __name__ == "__main__":
    main()
