"""Removing the output and sandboxes that have had their time."""
