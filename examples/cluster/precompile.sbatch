#!/bin/bash
# Fills a shared cache from an array of Slurm jobs. No GPU is needed.
#
#     sbatch precompile.sbatch CACHE_DIR ARCH SPEC...
#
# Every task of every job takes its own shard: 4 jobs of 2 tasks make 8. Flags given to sbatch
# override the lines below.

#SBATCH --job-name=kfarm
#SBATCH --array=0-3
#SBATCH --ntasks=2
#SBATCH --cpus-per-task=8
#SBATCH --mem-per-cpu=2G
#SBATCH --time=30
#SBATCH --output=kfarm-%A-%a.log

set -eu
cache=${1:?usage: sbatch precompile.sbatch CACHE_DIR ARCH SPEC...}
arch=${2:?name an architecture, such as sm_90}
shift 2

# Some versions of srun do not inherit --cpus-per-task from sbatch.
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" \
    kfarm precompile --shard auto --workers "$SLURM_CPUS_PER_TASK" \
    --cache-dir "$cache" --arch "$arch" -- "$@"
