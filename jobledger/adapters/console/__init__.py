"""The web console: pages over the same port and roles as the API."""
