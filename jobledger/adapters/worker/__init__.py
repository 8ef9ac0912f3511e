"""The worker: claims jobs, hands them to an executor and reports on them."""
