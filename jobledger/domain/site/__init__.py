"""The Site aggregate: a place where jobs run."""
