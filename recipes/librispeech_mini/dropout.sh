#!/usr/bin/env bash
# Trains and compares the runs behind one table of docs/dropout.md, in exp/dropout/SETTING. Overrides are passed on.
#
#   dropout.sh paper|hour|forward|decay|muon|augment|gates|schedule|default [key=value ...]
set -euo pipefail
setting=${1:-}
extra=("${@:2}" "run_dir=exp/dropout/$setting")
kinds=per_element,per_frame,combined

sweep() { "$(dirname "$0")/../stages.sh" "$1" --stage 3 -m "${@:2}" "${extra[@]}"; }
hour() { sweep librispeech_mini_hour seed=1,2,3 "$@"; }
default() { sweep librispeech_mini data.hours=1 lm.neural=null decoder.adapt=false decoder.beam=100 "$@"; }

case $setting in
  paper) sweep librispeech_mini_paper dropout=none,$kinds seed=1,2,3,4,5 ;;
  hour) hour dropout=none,$kinds ;;
  forward) hour dropout=none,$kinds optim=muon model=paper model.cell_dim=256 model.output_dim=128 model.recurrent_dim=64 ;;
  decay) hour dropout=none,combined optim.weight_decay=0.1 ;;
  muon) hour dropout=none,combined optim=muon ;;
  augment) hour dropout=none,combined augment=light ;;
  gates) hour dropout=none,per_frame dropout.gates.which=i,f,o,ifo ;;
  schedule) hour dropout=none,combined 'dropout.schedule=kaldi,constant,[0,0@0.2,1@0.45,0@0.7,0]' ;;
  default)
    # One seed chooses each kind's rate on dev, and the rates that won get three.
    default dropout=$kinds dropout.p=0.03,0.1,0.2 seed=1 --select dropout.p
    default dropout=per_element dropout.p=0.03 seed=1,2,3
    default dropout=none,per_frame,combined dropout.p=0.1 seed=1,2,3
    ;;
  *) sed -n 's/^#   /usage: /p' "$0" >&2; exit 2 ;;
esac
