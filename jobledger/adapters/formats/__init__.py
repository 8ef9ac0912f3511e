"""Readers that turn job files into specs."""
