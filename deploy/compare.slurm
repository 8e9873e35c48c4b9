#!/usr/bin/env bash
# One comparison as a Slurm job array. Each task does one shard of the runs; the last to end leaves the whole table.
#
#   sbatch deploy/compare.slurm my.toml --methods fedre,fedgh --seeds 5 --out runs/table
#
# Change the lines below, or give sbatch others. The array must be one range, from 0 or from 1. To go on after a time
# limit or a failure, submit the same command again. The folder needs a file system whose flock works across hosts.
#SBATCH --job-name=medley-compare
#SBATCH --array=1-8
#SBATCH --cpus-per-task=8
#SBATCH --mem=16G
#SBATCH --time=04:00:00
#SBATCH --requeue
set -euo pipefail

exec "${MEDLEY:-medley}" compare "$@" --shard "$SLURM_ARRAY_TASK_ID/$SLURM_ARRAY_TASK_COUNT"
