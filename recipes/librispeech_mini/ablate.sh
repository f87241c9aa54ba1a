#!/usr/bin/env bash
# Trains the four dropouts of the paper on the small preset, three seeds each, and compares them. Overrides are passed on.
exec "$(dirname "$0")/../stages.sh" librispeech_mini_small --stage 3 -m dropout=none,per_element,per_frame,combined seed=1,2,3 "$@"
