#!/bin/sh
#SBATCH --job-name=hello
#SBATCH --time=1:00
#SBATCH --output=hello-%j.out

# jobledger run --site local hello.slurm
echo "hello from $SLURM_JOB_NAME"
