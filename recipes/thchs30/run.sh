#!/usr/bin/env bash
# run.sh [--stage N] [--stop-stage N] [key=value ...]; the stages are in ../stages.sh.
exec "$(dirname "$0")/../stages.sh" thchs30 "$@"
