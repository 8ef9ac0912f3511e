"""Why a job waits, or why it failed."""
