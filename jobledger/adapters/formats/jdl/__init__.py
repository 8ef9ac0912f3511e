"""DIRAC's job description language."""
