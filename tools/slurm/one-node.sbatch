#!/usr/bin/env bash
# Trains on all GPUs of one node, and pauses before the time limit; submit it again to go on.
# Usage: sbatch [--gres=gpu:N --time=T] one-node.sbatch -config train.yaml [TRAIN OPTIONS...]
# `onmt` must be on PATH. For the CPU, set ONMT_GPUID=0 and give --gres=none.
#SBATCH --job-name=onmt
#SBATCH --nodes=1
#SBATCH --ntasks=1
#SBATCH --gres=gpu:4
#SBATCH --cpus-per-task=8
#SBATCH --time=04:00:00
set -euo pipefail
gpuid=${ONMT_GPUID:-all}

# A broken node fails here, in seconds, with the cause.
onmt devices -gpuid "$gpuid"

# With exec, Slurm's signals reach the trainer and its exit status is the job's.
exec onmt train -gpuid "$gpuid" -save_interval 15m "$@"
