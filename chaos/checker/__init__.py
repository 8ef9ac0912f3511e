"""The judge. It imports nothing of Jobledger, and knows only what `docs/events.md` says."""
