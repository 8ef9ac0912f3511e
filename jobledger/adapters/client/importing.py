"""The part of the Python API that imports other schedulers' history."""

from jobledger.adapters.client.connection import Connection


class Importing(Connection):
    pass
