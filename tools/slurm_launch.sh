#!/usr/bin/env bash
# Usage: slurm_launch.sh PARTITION JOB_NAME COMMAND [ARGUMENT ...]
# Runs a mmvisreason command as GPUS tasks, GPUS_PER_NODE on each node, with CPUS_PER_TASK cores
# each. SRUN_ARGS go to srun. With CUDA_VISIBLE_DEVICES set but empty, no GPU is asked for.
set -euo pipefail

tasks=${GPUS:-8} per_node=${GPUS_PER_NODE:-8} cores=${CPUS_PER_TASK:-5}
for count in "$tasks" "$per_node" "$cores"; do
  if [[ ! $count =~ ^[1-9][0-9]*$ ]]; then
    echo "error: GPUS, GPUS_PER_NODE and CPUS_PER_TASK must be whole numbers from 1, not '$count'." >&2
    exit 2
  fi
done
per_node=$((per_node < tasks ? per_node : tasks))
options=(--partition="$1" --job-name="$2" --kill-on-bad-exit=1)
options+=(--ntasks="$tasks" --ntasks-per-node="$per_node" --cpus-per-task="$cores")
if [[ -n ${CUDA_VISIBLE_DEVICES-unset} ]]; then
  options+=(--gres="gpu:$per_node")
fi
read -ra more <<<"${SRUN_ARGS:-}"

export OMP_NUM_THREADS=${OMP_NUM_THREADS:-1} PYTHONUNBUFFERED=1
exec srun "${options[@]}" "${more[@]}" \
  bash "$(cd "$(dirname "$0")" && pwd)/python.sh" -m mmvisreason "${@:3}" --launcher slurm
