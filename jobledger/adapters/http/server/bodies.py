"""Looking at a JSON body before it is decoded, which can take 150 times the memory of its text."""

from typing import IO, NamedTuple

from msgspec import json

from jobledger.adapters.http.problems import TooLarge
from jobledger.domain import strict_json
from jobledger.domain.errors import BadInput
from jobledger.domain.quantities import format_size

#: With room for what a request wraps its values in.
_DEEPEST = strict_json.DEEPEST + 20
#: The bytes of a job, site or experiment file.
_FILE = 16 << 20


class Bounds(NamedTuple):
    size: int
    values: int
    #: Of the values, objects and their members take the most.
    members: int
    objects: int


_USUAL = Bounds(20 << 20, 1_000_000, 1_000_000, 250_000)
_BULK = Bounds(64 << 20, 5_000_000, 2_000_000, 1_000_000)
#: Pydantic checks jobs and sites, and keeps a kilobyte for each value that is wrong.
_MODEL = Bounds(_FILE, 250_000, 250_000, 250_000)
#: By operation. The port's may hold more, as they decode into less.
_OF_REST = {"submit": _USUAL._replace(size=_BULK.size), "add_sites": _MODEL}
_OF_PORT = {
    **dict.fromkeys(("submit", "sync"), _BULK),
    **dict.fromkeys(("experiments.start", "experiments.steer"), _BULK._replace(size=_USUAL.size)),
    "imports.deliver": _BULK._replace(objects=500_000),
    "pipelines.start": _BULK._replace(size=48 << 20, objects=500_000),
    "add_sites": _MODEL,
}


def bounds(operation: str, is_port: bool) -> Bounds:
    return (_OF_PORT if is_port else _OF_REST).get(operation, _USUAL)


def read(file: IO[bytes], most: Bounds) -> bytes:
    _check(text := file.read(), most, "this request")
    # One emoji makes Python keep a string in four times as many bytes, and errors quote it.
    if strict_json.has_longer_string(text, _FILE):
        raise TooLarge(f"a string may hold {format_size(_FILE)} at most: send it as a file")
    if strict_json.is_deeper(text, _DEEPEST):
        raise BadInput(f"the body may be nested {_DEEPEST} levels deep at most: flatten it")
    return text


def check_job(given: object) -> None:
    """A function's arguments do not count, since Pydantic does not look inside them."""
    if isinstance(given, dict):
        _check(json.encode(given | {"args": None, "kwargs": None}), _MODEL, "a job")


def too_large(what: str, most: str) -> TooLarge:
    return TooLarge(f"{what} may hold {most} at most: send less at once")


def _check(text: bytes, most: Bounds, what: str) -> None:
    if len(text) > most.size:
        raise too_large(what, format_size(most.size))
    if len(text) > min(most):
        count = strict_json.outline(text).count
        for kind, marks in (("values", b",[{"), ("members", b":"), ("objects", b"{")):
            if sum(map(count, marks)) > (limit := getattr(most, kind)):
                raise too_large(what, f"{limit:,} {kind}")
