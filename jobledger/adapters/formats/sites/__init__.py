"""Site files: Pegasus catalogs in YAML and XML, and Jobledger's own."""
