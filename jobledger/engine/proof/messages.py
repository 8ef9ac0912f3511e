"""What crosses this part of the port. All of it can be written as JSON."""

from collections.abc import Sequence
from typing import Literal, Self

from msgspec import Struct

#: One change can put every later event out of place, so a report stops at this many.
MOST_FINDINGS = 20


class TreeHead(Struct, frozen=True):
    """What a checkpoint says: this ledger's first `size` events have this Merkle root."""

    ledger: str
    size: int
    root: str


class Finding(Struct, frozen=True):
    check: Literal["log", "hashes", "checkpoint", "streams", "files", "projections", "export"]
    message: str
    position: int | None = None
    #: Set when the damage is known only to lie between `position` and this.
    until: int | None = None
    #: The line of an export.
    record: int | None = None

    def __str__(self) -> str:
        places = [f"record {self.record}"] if self.record else []
        if self.until:
            places.append(f"somewhere in positions {self.position} to {self.until}")
        elif self.position:
            places.append(f"position {self.position}")
        return f"{', '.join(places)}: {self.message}" if places else self.message


def _latest_place(finding: Finding) -> int:
    return finding.until or finding.position or 0


class Verdict(Struct, frozen=True):
    ok: bool
    events: int
    #: Where only a range is known, this is its start.
    first_bad_position: int | None
    bad_range: tuple[int, int] | None
    first_bad_record: int | None
    ledger: str | None
    root: str
    #: How many events had a stored hash to be compared with.
    hashed: int
    #: How many events a checkpoint vouches for.
    checkpointed: int
    files: int
    findings: tuple[Finding, ...]

    @classmethod
    def of(
        cls,
        findings: Sequence[Finding],
        events: int,
        ledger: str | None,
        root: str,
        hashed: int,
        checkpointed: int,
        files: int,
    ) -> Self:
        placed = sorted((f for f in findings if f.position), key=_latest_place)
        ranges = [(f.position, f.until) for f in placed if f.position and f.until]
        exact = [f for f in placed if not f.until]
        first = exact[0].position if exact else None
        if ranges:
            low, high = ranges[0]
            # A broken stream may show only well after the event that was changed.
            is_pinned = any(f.check != "streams" and _latest_place(f) <= high for f in exact)
            first = first if is_pinned else min(low, first or low)
        record = min((f.record for f in findings if f.record), default=None)
        ordered = (*placed, *(f for f in findings if not f.position))[:MOST_FINDINGS]
        return cls(
            not findings, events, first, ranges[0] if ranges else None, record, ledger, root,
            hashed, checkpointed, files, ordered,
        )  # fmt: skip


class _Record(Struct, frozen=True, gc=False, tag_field="record"):
    pass


class Header(_Record, frozen=True, tag="jobledger-export"):
    format: int
    at: int
    anonymised: bool


class EventRecord(_Record, frozen=True, tag="event"):
    position: int
    stream: str
    version: int
    type: str
    #: Text and not nested JSON, since the leaf covers its very bytes.
    state: str


class Chunk(_Record, frozen=True, tag="chunk"):
    digest: str
    chunk: int
    data: bytes


class Sandbox(_Record, frozen=True, tag="sandbox"):
    owner: str
    digest: str
    size: int
    stored_at: int
    assigned: bool


class LiveOutput(_Record, frozen=True, tag="live-output"):
    job: str
    attempt: int
    role: str
    start: int
    data: bytes


class Unsettled(_Record, frozen=True, tag="unsettled"):
    job: str


class Environment(_Record, frozen=True, tag="environment"):
    number: int
    data: bytes


class End(_Record, frozen=True, tag="end"):
    ledger: str
    events: int
    root: str
    files: int
    #: How many jobs' private environments the ledger had, and the export has not.
    environments_left_out: int


FORMAT = 1

Row = Chunk | Sandbox | LiveOutput | Unsettled | Environment
#: An export is a header, the events, the rows that are not history, and an end.
Record = Header | EventRecord | Row | End
