"""The process that runs jobs for the worker, one after another."""
