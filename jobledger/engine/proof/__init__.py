"""Checkpoints, verification, export and restore."""
