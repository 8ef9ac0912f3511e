"""Each module gathers what its pages show."""
