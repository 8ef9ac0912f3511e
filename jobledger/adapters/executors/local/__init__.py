"""The executor that runs jobs on the worker's own machine."""
