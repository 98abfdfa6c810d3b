#!/usr/bin/env bash
# Usage: launch.sh GPUS COMMAND [ARGUMENT ...]
# Runs a mmvisreason command on GPUS ranks.
set -euo pipefail

exec bash "$(dirname "$0")/python.sh" -m mmvisreason.launch "$@"
