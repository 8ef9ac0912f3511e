"""Imports of other schedulers' records. Each file's import is a stream."""

from collections.abc import Iterable

from jobledger.domain.event import Event, Fact
from jobledger.domain.quantities import SECOND

IMPORT_PREFIX = "import-"
#: A source that is silent for longer than this has a gap in it.
GAP = 86400 * SECOND
#: How far ahead of the ledger's clock another scheduler's may be.
CLOCK_SKEW = 300 * SECOND


class ImportStarted(Event, frozen=True):
    TYPE = "import.started"
    site: str
    file: str
    format: str


class ImportFinished(Event, frozen=True):
    TYPE = "import.finished"
    records: int
    rejected: int
    #: The first and last time of each stretch of the file's records that has no gap.
    periods: tuple[tuple[int, int], ...] = ()
    #: Of the file's content. With none, as from a watch, the fields below are unknown.
    sha256: str | None = None
    #: The text of a `Repeats`.
    repeats: str = ""
    #: The nodes that it listed, and the dialect that it was read in, whether news or not.
    nodes: tuple[str, ...] = ()
    dialect: str | None = None


class ImportRetracted(Event, frozen=True):
    TYPE = "import.retracted"
    IS_TIMELESS = True
    reason: str | None = None


def source(import_id: str, line: int) -> str:
    """How `caused_by` names a source record."""
    return f"{import_id}:{line}"


def source_prefix(import_id: str) -> str:
    return f"{import_id}:"


def of_source(caused_by: str | None) -> str:
    """The import that a source record is of."""
    return str(caused_by).rpartition(":")[0]


def standing(facts: Iterable[Fact]) -> list[Fact]:
    """A stream's events, less retractions and what they void."""
    kept: list[Fact] = []
    for fact in facts:
        if not fact.data.IS_TIMELESS:
            kept.append(fact)
        elif voided := getattr(fact.data, "sources", None):
            kept = [earlier for earlier in kept if earlier.caused_by not in voided]
    return kept


def merged(periods: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    """The same periods, with those joined that no gap lies between."""
    found: list[tuple[int, int]] = []
    for first, last in sorted(periods):
        if found and first - found[-1][1] <= GAP:
            found[-1] = found[-1][0], max(found[-1][1], last)
        else:
            found.append((first, last))
    return found
