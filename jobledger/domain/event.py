"""What every event has, whatever its aggregate."""

from typing import ClassVar

from msgspec import Struct


class Event(Struct, frozen=True, omit_defaults=True, gc=False):
    """An event's payload. `TYPE` is the name that the log stores, for ever."""

    TYPE: ClassVar[str]
    #: It says something about the record and not about the world, so it holds as of any time.
    IS_TIMELESS: ClassVar[bool] = False


#: The envelope is in every event, so its keys are stored short.
STORED_KEYS = {"recorded_at": "recorded", "occurred_at": "occurred", "caused_by": "by"}


class Fact(Struct, omit_defaults=True, gc=False, rename=STORED_KEYS):
    """An event as a decision makes it, before the log gives it a place."""

    occurred_at: int
    data: Event
    attempt: int | None = None
    caused_by: str | None = None


class Recorded(Struct, frozen=True, gc=False):
    """An event in the log, with its whole envelope."""

    position: int
    stream: str
    version: int
    type: str
    recorded_at: int
    actor: str
    fact: Fact


class Cut(Struct, frozen=True, omit_defaults=True):
    """A view of the past: what had happened, what was known, or the log up to a position."""

    as_of: int | None = None
    known_at: int | None = None
    position: int | None = None

    def keeps(self, event: Recorded) -> bool:
        return (
            (
                self.as_of is None
                or event.fact.occurred_at <= self.as_of
                or event.fact.data.IS_TIMELESS
            )
            and (self.known_at is None or event.recorded_at <= self.known_at)
            and (self.position is None or event.position <= self.position)
        )


PRESENT = Cut()
