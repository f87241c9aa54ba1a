#!/usr/bin/env bash
# Checks asrkit on a GPU: the kernels' speed, their results against the reference and Kaldi, and a short training run.
# Arguments go to the training run. PYTHON names the interpreter.
set -euo pipefail
cd "$(dirname "$0")/.."
python=${PYTHON:-$(command -v .venv/bin/python || command -v python3)}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# Without a GPU the tests below would skip, and so pass.
workers=$("$python" -c '
import importlib.util, torch
if not torch.cuda.is_available():
    raise SystemExit("torch sees no GPU.")
print("-n 8" if importlib.util.find_spec("xdist") else "")')

"$python" -m scripts.benchmarks.gpu_layer
"$python" -m pytest -q $workers tests/ops tests/models tests/training -k "triton or cuda"
"$python" -m asrkit.train recipe=demo model.backend=cuda run_dir="$scratch/run" "$@"
echo "All GPU checks passed in $SECONDS s."
