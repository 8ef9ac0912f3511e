"""What one campaign is to do."""

from pathlib import Path
from typing import NamedTuple


class Settings(NamedTuple):
    seed: int
    jobs: int
    faults: int
    workers: int
    clients: int
    #: Jobs a second, if the ledger keeps up.
    rate: float
    #: Only faults whose names begin with one of these; with none, all.
    only: tuple[str, ...]
    bugs: tuple[str, ...]
    #: After the last fault, it gives up when no job has ended for this many seconds.
    patience: float
    #: For the evidence.
    directory: Path
