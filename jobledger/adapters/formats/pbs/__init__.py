"""`#PBS` scripts, for PBS Pro, OpenPBS and Torque."""
