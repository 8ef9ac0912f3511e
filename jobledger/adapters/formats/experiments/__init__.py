"""Experiment files: our own, NNI's configurations, and search spaces."""
