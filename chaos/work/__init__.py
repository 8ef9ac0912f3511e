"""The work that goes on meanwhile, and the evidence that it leaves."""
