"""The read models that follow behind the log: the timeline, and attempts."""
