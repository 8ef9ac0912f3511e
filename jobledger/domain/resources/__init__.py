"""The PBS resource language, as immutable values. `jobledger.resources` is its public name."""
