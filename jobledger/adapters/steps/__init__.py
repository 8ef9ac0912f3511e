"""Running the steps of pipelines on any executor, and knowing when they need not run."""
