"""Sending events elsewhere: the webhooks that `serve` delivers."""
