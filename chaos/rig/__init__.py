"""What the product runs on, made so that it can be broken."""
