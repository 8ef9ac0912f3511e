"""The Job aggregate: its spec, events, state and decisions."""
