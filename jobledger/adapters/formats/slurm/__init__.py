"""`#SBATCH` scripts."""
