"""What would have happened to the recorded jobs under other rules, by the matcher itself."""
