"""What each feature's operations are narrowed to. `guard.py` puts them together."""
