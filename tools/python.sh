#!/usr/bin/env bash
# Runs $PYTHON, or else the active environment's Python, or else that of the checkout's .venv.
set -euo pipefail

local_python="$(dirname "$0")/../.venv/bin/python"
if [[ -z "${PYTHON:-}${VIRTUAL_ENV:-}" && -x "$local_python" ]] && ! command -v mmvisreason >/dev/null; then
  PYTHON=$local_python
fi
exec "${PYTHON:-python3}" "$@"
