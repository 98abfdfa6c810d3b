#!/usr/bin/env bash
# Several nodes: set NNODES, NODE_RANK, MASTER_ADDR and, if 29500 is taken, PORT.
set -euo pipefail

if (($# < 2)); then
  echo "usage: $0 CONFIG GPUS [options of mmvisreason train]" >&2
  exit 2
fi
exec bash "$(dirname "$0")/launch.sh" "$2" train "$1" "${@:3}"
