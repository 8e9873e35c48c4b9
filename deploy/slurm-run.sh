#!/usr/bin/env bash
# One run spread over a Slurm job's ranks: sbatch deploy/slurm-run.sh CONFIG DIR
# The data and DIR must be on a file system that all nodes share. If the job is requeued or submitted again, it resumes.
# For GPUs: sbatch --ntasks-per-node=4 --gpus-per-node=4 deploy/slurm-run.sh CONFIG DIR --device cuda
#SBATCH --job-name=medley
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=16
#SBATCH --time=04:00:00
#SBATCH --requeue
set -euo pipefail

config=${1:?usage: sbatch slurm-run.sh CONFIG DIR [FLAG]...}
out=${2:?name the run folder}
shift 2

if [[ -f $out/config.toml ]]; then
  command=(resume "$out")
else
  command=(run "$config" --out "$out")
fi
# Without --kill-on-bad-exit, the other ranks would wait for one that has died until the time limit.
exec srun --mpi=pmix --kill-on-bad-exit=1 --cpus-per-task="$SLURM_CPUS_PER_TASK" medley "${command[@]}" "$@"
