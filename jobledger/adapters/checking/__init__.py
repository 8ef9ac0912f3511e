"""`site check`: trying a site step by step."""
