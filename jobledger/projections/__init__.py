"""Read models, which a fold of the log can rebuild."""
