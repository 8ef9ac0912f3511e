"""Benchmarks, through the public interfaces with default settings. Run them with `make bench`."""
