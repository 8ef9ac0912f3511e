"""What `#PBS` and `#SBATCH` scripts share."""
