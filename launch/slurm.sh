#!/bin/bash
# Runs `everlight train` on every node of a Slurm job, one process a node. Arguments pass through:
#
#   sbatch --nodes=1 --gpus-per-node=8 launch/slurm.sh generator --config paper \
#       --data /shared/data --workdir /shared/run
#
# Two minutes before its time limit, the job saves and goes back into the queue.
# Tested against a stand-in for Slurm; no real cluster has run it.
#SBATCH --job-name=everlight
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive
# A whole node's memory, which --exclusive alone does not give.
#SBATCH --mem=0
#SBATCH --signal=TERM@120
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

mapfile -t nodes < <(scontrol show hostnames "$SLURM_JOB_NODELIST")
export EVERLIGHT_COORDINATOR="${nodes[0]}:$((20000 + SLURM_JOB_ID % 10000))"
export EVERLIGHT_PROCESSES="${#nodes[@]}"

status=0
# shellcheck disable=SC2016  # Each node expands its own number.
srun bash -c 'EVERLIGHT_PROCESS_ID=$SLURM_PROCID exec everlight train --platform gpu "$@"' \
    everlight "$@" || status=$?
if [[ $status -eq 143 ]]; then # Saved on SIGTERM.
    scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
