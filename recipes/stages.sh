#!/usr/bin/env bash
# The stages of every recipe. Each one skips the work that is already done, so an interrupted recipe is just run again.
#
#   stages.sh RECIPE [--stage N] [--stop-stage N] [key=value ...]
#
#   1  download, check the data and compute features
#   2  train
#   3  tune the decoder on dev, decode and write the report
set -euo pipefail
recipe=$1 stage=1 stop_stage=3 overrides=()
shift
while [ $# -gt 0 ]; do
  case $1 in
    --stage) stage=$2; shift 2 ;;
    --stop-stage) stop_stage=$2; shift 2 ;;
    *) overrides+=("$1"); shift ;;
  esac
done

venv=$(dirname "$0")/../.venv/bin/python
python=${PYTHON:-$([ -x "$venv" ] && echo "$venv" || echo python3)}
ends=(check train report)
for ((n = stage; n <= stop_stage && n <= 3; n++)); do
  echo "Stage $n: ${ends[n - 1]}" >&2
  "$python" -m asrkit.train "recipe=$recipe" "stop_after=${ends[n - 1]}" ${overrides[@]+"${overrides[@]}"}
done
