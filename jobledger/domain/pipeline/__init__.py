"""The Pipeline aggregate: a run of steps that refer to each other."""
