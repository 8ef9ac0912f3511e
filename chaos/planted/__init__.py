"""Bugs that are put into the running product from outside, for the checker to find."""
