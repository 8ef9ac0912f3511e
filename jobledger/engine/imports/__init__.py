"""Importing other schedulers' history, and taking it back."""
