"""Executors start, poll and cancel attempts."""
