"""Polling a Slurm or PBS cluster, and recording every job on it."""
