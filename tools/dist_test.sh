#!/usr/bin/env bash
# Several nodes: set NNODES, NODE_RANK, MASTER_ADDR and, if 29500 is taken, PORT.
set -euo pipefail

if (($# < 3)); then
  echo "usage: $0 CONFIG CHECKPOINT GPUS [options of mmvisreason test]" >&2
  exit 2
fi
exec bash "$(dirname "$0")/launch.sh" "$3" test "$1" "$2" "${@:4}"
