"""Whatever follows the log from a saved position: subscriptions and webhooks."""
