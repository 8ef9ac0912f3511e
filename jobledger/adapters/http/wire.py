"""The port's operations as JSON. Their forms come from the types that the port declares."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from msgspec import DecodeError, Raw, Struct, defstruct, json, structs

from jobledger.domain.errors import BadInput, Refused, shortened
from jobledger.domain.event import Fact, Recorded
from jobledger.domain.job.state import Job
from jobledger.engine import operations
from jobledger.engine.messages import AuditPage, Step

PREFIX = "/v1/port/"
#: These move bytes, or wait, and have routes of their own.
SPECIAL = ("follow", "live_output", "proof.export", "put_file", "put_sandbox", "read_file", "watch")


class TypedFact(Struct, omit_defaults=True, gc=False):
    """A fact's payload is of one of many types, which JSON alone would not tell."""

    type: str
    occurred_at: int
    data: Raw
    attempt: int | None = None
    caused_by: str | None = None


class TypedEvent(Struct, gc=False):
    position: int
    stream: str
    version: int
    recorded_at: int
    actor: str
    fact: TypedFact


class TypedPage(Struct):
    events: list[TypedEvent]
    position: int
    done: bool


class TypedStep(Struct):
    event: TypedEvent
    job: Job


class TypedRecord(Struct, gc=False):
    line: int
    native_id: str
    facts: list[TypedFact]


def _typed_fact(it: Fact) -> TypedFact:
    data = Raw(json.encode(it.data))
    return TypedFact(it.data.TYPE, it.occurred_at, data, it.attempt, it.caused_by)


@cache
def _payloads(type: str) -> json.Decoder[Any]:
    from jobledger.domain.registry import EVENTS

    if type not in EVENTS:
        raise Refused(f"this Jobledger does not know the event {type!r}: upgrade Jobledger")
    return json.Decoder(EVENTS[type])


def _fact(it: TypedFact) -> Fact:
    return Fact(it.occurred_at, _payloads(it.type).decode(it.data), it.attempt, it.caused_by)


def _typed_event(it: Recorded) -> TypedEvent:
    fact = _typed_fact(it.fact)
    return TypedEvent(it.position, it.stream, it.version, it.recorded_at, it.actor, fact)


def _event(it: TypedEvent) -> Recorded:
    envelope = it.position, it.stream, it.version, it.fact.type, it.recorded_at, it.actor
    return Recorded(*envelope, _fact(it.fact))


class _Form(NamedTuple):
    """How a value that holds facts travels."""

    kind: Any
    pack: Callable[[Any], Any]
    unpack: Callable[[Any], Any]


def _delivery() -> _Form:
    from jobledger.domain.job.records import Record
    from jobledger.engine.imports.port import Delivery

    fields: list[Any] = [
        (f.name, list[TypedRecord] if f.name == "records" else f.type, f.default)
        for f in structs.fields(Delivery)
    ]
    kind = defstruct("TypedDelivery", fields)

    def change(it: Any, whole: Any, record: Any, fact: Callable[[Any], Any]) -> Any:
        records = [record(r.line, r.native_id, list(map(fact, r.facts))) for r in it.records]
        return whole(**structs.asdict(it) | {"records": records})

    return _Form(
        kind,
        lambda it: change(it, kind, TypedRecord, _typed_fact),
        lambda it: change(it, Delivery, Record, _fact),
    )


_ANSWERS = {
    "audit": _Form(
        TypedPage,
        lambda it: TypedPage(list(map(_typed_event, it.events)), it.position, it.done),
        lambda it: AuditPage(list(map(_event, it.events)), it.position, it.done),
    ),
    "steps": _Form(
        list[TypedStep],
        lambda steps: [TypedStep(_typed_event(step.event), step.job) for step in steps],
        lambda steps: [Step(_event(step.event), step.job) for step in steps],
    ),
}


class Codec:
    """One operation's request and answer."""

    def __init__(self, operation: str) -> None:
        declared = operations.declaration(operation)
        hints, names = operations.types(operation), operations.parameters(operation)
        self._forms = {"delivery": _delivery()} if operation == "imports.deliver" else {}
        self._answer = _ANSWERS.get(operation) or _Form(hints["return"], _same, _same)
        hints |= {name: form.kind for name, form in self._forms.items()}
        defaults = dict(zip(names[::-1], (declared.__defaults__ or ())[::-1], strict=False))
        fields: list[Any] = [
            (n, hints[n], *([defaults[n]] if n in defaults else [])) for n in names
        ]
        title = "".join(word.title() for word in operation.replace(".", "_").split("_"))
        self.request = defstruct(f"{title}Request", fields, forbid_unknown_fields=True)
        self.answer = self._answer.kind

    def write_request(self, arguments: dict[str, Any]) -> bytes:
        packed = {name: form.pack(arguments[name]) for name, form in self._forms.items()}
        try:
            return json.encode(arguments | packed)
        except UnicodeEncodeError as error:
            raise BadInput(
                f"{error.object[:80]!r} is not valid Unicode, and the log stores only that"
            ) from None
        except TypeError as error:
            raise BadInput(f"a value cannot be written as JSON: {error}") from None

    def read_request(self, body: bytes) -> dict[str, Any]:
        try:
            arguments = structs.asdict(json.decode(body or b"{}", type=self.request))
            return arguments | {n: form.unpack(arguments[n]) for n, form in self._forms.items()}
        except (DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise BadInput(f"the request cannot be read: {shortened(str(error))}") from None

    def write_answer(self, answer: Any) -> bytes:
        return json.encode(self._answer.pack(answer))

    def read_answer(self, body: bytes) -> Any:
        try:
            return self._answer.unpack(json.decode(body, type=self.answer))
        except DecodeError as error:
            raise Refused(
                f"the server's answer cannot be read ({error}): check that JOBLEDGER_URL names a "
                "Jobledger server of this version"
            ) from None


def _same(value: Any) -> Any:
    return value


codec = cache(Codec)
