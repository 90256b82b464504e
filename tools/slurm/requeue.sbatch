#!/usr/bin/env bash
# Trains to the end over as many time slots as it takes, on one node or several.
# Usage: sbatch [--nodes=N --gres=gpu:N] requeue.sbatch -config train.yaml [TRAIN OPTIONS...]
# `onmt` must be on PATH. ONMT_MAX_REQUEUES (100) bounds the number of slots.
# For the CPU, set ONMT_GPUID=0 and give --gres=none.
#SBATCH --job-name=onmt
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=1
#SBATCH --gres=gpu:4
#SBATCH --cpus-per-task=8
#SBATCH --time=04:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail
gpuid=${ONMT_GPUID:-all}
paused=75
# In a job array, the plain id of one task stands for all of them.
job=$SLURM_JOB_ID
[[ -z ${SLURM_ARRAY_JOB_ID:-} ]] || job=${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID
# Some versions of srun do not inherit it.
export SRUN_CPUS_PER_TASK=$SLURM_CPUS_PER_TASK

# Slurm kills whatever is left when this script ends, so it must outlive the trainer's last save.
trap : TERM

# A broken node fails here, in seconds, with the cause.
srun --label onmt devices -gpuid "$gpuid"

# A later slot continues the run, even if the first began it with -resume never.
if ((${SLURM_RESTART_COUNT:-0} > 0)); then set -- "$@" -resume auto; fi

status=0
srun onmt train -gpuid "$gpuid" -save_interval 15m "$@" || status=$?
((status != 0)) || exit 0

# Go on after a pause, or if the time limit came first. A job that has stopped running for another
# reason was cancelled, or Slurm is requeueing it already.
state=$(squeue --noheader --jobs "$job" --format '%T %r') || state=RUNNING
[[ ($status == "$paused" && $state == RUNNING*) || $state == *TimeLimit ]] || exit "$status"
if ((${SLURM_RESTART_COUNT:-0} >= ${ONMT_MAX_REQUEUES:-100})); then
  echo "Not requeued again, after ${SLURM_RESTART_COUNT:-0} restarts; see ONMT_MAX_REQUEUES" >&2
  exit "$status"
fi
echo "Requeueing job $job" >&2
scontrol requeue "$job"
