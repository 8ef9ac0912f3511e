"""The part of the ledger's port that applies the retention policy."""

from typing import Protocol

from msgspec import Struct, field

from jobledger.domain.retention import Term


class Tally(Struct):
    count: int = 0
    #: The ids of the first few.
    first: list[str] = []


class Cleaned(Struct):
    """What went, or in a dry run what would. Sizes are bytes, and shared contents count once."""

    dry_run: bool
    terms: list[Term]
    #: The jobs whose output went; the jobs, experiments and pipelines whose sandboxes did.
    job_output: Tally = field(default_factory=Tally)
    job_sandboxes: Tally = field(default_factory=Tally)
    experiment_sandboxes: Tally = field(default_factory=Tally)
    pipeline_sandboxes: Tally = field(default_factory=Tally)
    freed_files: int = 0
    freed_bytes: int = 0
    #: Nothing needs these, but they were stored too lately to be deleted yet.
    pending_files: int = 0
    pending_bytes: int = 0
    kept_files: int = 0
    kept_bytes: int = 0


class RetentionPort(Protocol):
    def clean(self, dry_run: bool, supposing: dict[str, float | None]) -> Cleaned:
        """A dry run may suppose other settings than the policy's."""

    def keep_up(self) -> bool:
        """Do a little of a cleaning, if one is due. True if there is more to do."""
