#!/usr/bin/env bash
# A training job that saves before its time limit and queues itself again, until it is finished.
#
#   sbatch [options of sbatch] tools/slurm_train.sbatch CONFIG [options of mmvisreason train]
#
# Submit it from an environment that has mmvisreason. Options of sbatch override those below, and
# SRUN_ARGS go to srun.
#
#SBATCH --job-name=mmvisreason
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=8
#SBATCH --gres=gpu:8
#SBATCH --cpus-per-task=5
#SBATCH --time=4:00:00
#SBATCH --signal=B:USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append
set -uo pipefail

read -ra more <<<"${SRUN_ARGS:-}"
export OMP_NUM_THREADS=${OMP_NUM_THREADS:-1} PYTHONUNBUFFERED=1

out_of_time=0
trap 'out_of_time=1; scancel --signal=USR1 "$SLURM_JOB_ID"' USR1
trap : TERM # Pre-emption and scancel signal the tasks too. Stay while they save.

srun --cpus-per-task="$SLURM_CPUS_PER_TASK" --kill-on-bad-exit=1 "${more[@]}" \
  "${PYTHON:-python3}" -m mmvisreason train --resume=auto "$@" --launcher slurm &
step=$!
while kill -0 "$step" 2>/dev/null; do
  wait "$step" # A trap ends the wait early.
done
wait "$step"
status=$?

# Above 128, a signal has ended the tasks. A run that has finished or failed is not queued again.
if ((out_of_time && status > 128)); then
  scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
