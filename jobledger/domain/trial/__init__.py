"""The Trial aggregate: one set of parameters, and how well it did."""
