"""The rules. Pure: no I/O, clock or randomness."""
