"""Events as the log stores them: JSON that holds the envelope and the payload."""

from collections.abc import Sequence
from typing import Any, Generic, TypeVar

from msgspec import Struct, json

from jobledger.domain.errors import BadInput, Refused
from jobledger.domain.event import STORED_KEYS, Fact, Recorded
from jobledger.domain.registry import EVENTS, UPCASTERS

E = TypeVar("E")


class _Stored(Struct, Generic[E], gc=False, rename=STORED_KEYS):
    recorded_at: int
    actor: str
    occurred_at: int
    data: E
    attempt: int | None = None
    caused_by: str | None = None
    schema: int = 1


_encoder = json.Encoder()
_decoders: dict[str, json.Decoder[Any]] = {}


def encode(facts: Sequence[Fact]) -> bytes:
    """A line for each event. The database adds `recorded_at` and `actor` to the front of each."""
    items: Sequence[object] = [_versioned(fact) for fact in facts] if UPCASTERS else facts
    try:
        return _encoder.encode_lines(items)[:-1]
    except UnicodeEncodeError as error:
        raise BadInput(
            f"{error.object[:80]!r} is not valid Unicode, and the log stores only that"
        ) from None


def _versioned(fact: Fact) -> object:
    steps = UPCASTERS.get(fact.data.TYPE)
    if not steps:
        return fact
    fields = {STORED_KEYS.get(name, name): getattr(fact, name) for name in fact.__struct_fields__}
    return {k: v for k, v in fields.items() if v is not None} | {"schema": len(steps) + 1}


def decode(position: int, stream: str, version: int, type: str, state: bytes) -> Recorded:
    stored = (_decoders.get(type) or _decoder(type)).decode(state)
    steps = UPCASTERS.get(type, ())
    if stored.schema > len(steps) + 1:
        raise _from_the_future(f"{type} version {stored.schema}")
    if steps:
        for step in steps[stored.schema - 1 :]:
            stored.data = step(stored.data)
        stored.data = json.decode(json.encode(stored.data), type=EVENTS[type])
    fact = Fact(stored.occurred_at, stored.data, stored.attempt, stored.caused_by)
    return Recorded(position, stream, version, type, stored.recorded_at, stored.actor, fact)


def _decoder(type: str) -> json.Decoder[Any]:
    if type not in EVENTS:
        raise _from_the_future(type)
    payload: Any = dict if type in UPCASTERS else EVENTS[type]
    _decoders[type] = json.Decoder(_Stored[payload])
    return _decoders[type]


def _from_the_future(what: str) -> Refused:
    return Refused(f"the log holds {what}, which this Jobledger does not know: upgrade Jobledger")
