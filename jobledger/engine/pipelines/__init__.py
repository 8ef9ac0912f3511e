"""Pipelines, their steps, and the models that they register."""
