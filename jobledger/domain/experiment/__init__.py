"""The Experiment aggregate: a search for the best parameters."""
