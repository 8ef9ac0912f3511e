"""One record of another scheduler's, as a reader hands it to the ledger."""

from msgspec import Struct

from jobledger.domain.event import Fact


class Record(Struct, gc=False):
    #: Where it begins in its file.
    line: int
    #: The scheduler's id for the job, without the server's name: `4711`, `4711[3]`, `4711_3`.
    native_id: str
    #: What it says happened, each event with a `Sighting`. All have the same `submitted_at`.
    facts: list[Fact]
