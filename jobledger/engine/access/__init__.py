"""Tokens, and what each role may do through the port."""
