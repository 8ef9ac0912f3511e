"""Lists, counts and usage at any time."""
