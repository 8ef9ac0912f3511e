"""This part of the ledger's port."""

from typing import Protocol


class PastPort(Protocol):
    pass
