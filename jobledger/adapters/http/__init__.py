"""The port over HTTP: its client, its server, and the forms that they share."""
