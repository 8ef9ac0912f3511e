"""The part of the Python API that proves, exports and restores a ledger."""

from jobledger.adapters.client.connection import Connection


class Proving(Connection):
    pass
