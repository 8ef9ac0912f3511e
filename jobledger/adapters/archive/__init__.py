"""What is kept outside the database: exports, checkpoints and the key that signs them."""
