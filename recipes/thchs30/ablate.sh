#!/usr/bin/env bash
# Trains the four dropouts of the paper with three seeds each, and compares them. Overrides are passed on.
exec "$(dirname "$0")/run.sh" --stage 3 -m dropout=none,per_element,per_frame,combined seed=1,2,3 "$@"
