"""Runs attempts on Amazon SageMaker."""
