"""Moving logical files through a site's file servers. Callers need only `moves`."""
