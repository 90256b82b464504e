#!/usr/bin/env bash
# Trains on all GPUs of several nodes, one process on each; submit it again after a pause.
# Usage: sbatch [--nodes=N --gres=gpu:N] multi-node.sbatch -config train.yaml [TRAIN OPTIONS...]
# `onmt` must be on PATH, and -save_model on a file system that all nodes share.
# For the CPU, set ONMT_GPUID=0 and give --gres=none.
#SBATCH --job-name=onmt
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gres=gpu:4
#SBATCH --cpus-per-task=8
#SBATCH --time=04:00:00
set -euo pipefail
gpuid=${ONMT_GPUID:-all}
# Some versions of srun do not inherit it.
export SRUN_CPUS_PER_TASK=$SLURM_CPUS_PER_TASK

# Slurm kills whatever is left when this script ends, so it must outlive the trainer's last save.
trap : TERM

# A broken node fails here, in seconds, with the cause.
srun --label onmt devices -gpuid "$gpuid"

# Ranks, the meeting host and the port all come from srun's variables.
srun onmt train -gpuid "$gpuid" -save_interval 15m "$@"
