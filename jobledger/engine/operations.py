"""The port as named operations, such as `past.count`, for whatever stands between its two ends."""

from collections.abc import Callable, Iterator
from functools import cache
from importlib import import_module
from typing import Any, get_type_hints

#: Each part's protocol, by its name on the port. They load only when they are used.
_PARTS = {
    "": ("port", "Port"),
    "access": ("access.port", "AccessPort"),
    "experiments": ("experiments.port", "ExperimentsPort"),
    "feeds": ("feeds.port", "FeedsPort"),
    "imports": ("imports.port", "ImportsPort"),
    "past": ("past.port", "PastPort"),
    "pipelines": ("pipelines.port", "PipelinesPort"),
    "proof": ("proof.port", "ProofPort"),
    "retention": ("retention.port", "RetentionPort"),
}
#: The modules that have the types which a protocol names without loading them.
_TYPES_IN = {"past.what_if": "past.what_if"}
#: These are about a connection, and not about the ledger.
_LOCAL = ("another", "close")

Call = Callable[[str, dict[str, Any]], Any]


def _protocol(part: str) -> Any:
    module, name = _PARTS[part]
    return getattr(import_module(f"jobledger.engine.{module}"), name)


def names() -> Iterator[str]:
    for part in _PARTS:
        for name, member in vars(_protocol(part)).items():
            if callable(member) and name[0] != "_" and name not in _LOCAL:
                yield f"{part}.{name}" if part else name


@cache
def declaration(operation: str) -> Any:
    """The protocol's function, which has the names, types and defaults."""
    part, _, name = operation.rpartition(".")
    return getattr(_protocol(part), name)


def types(operation: str) -> dict[str, Any]:
    """Of its parameters, and of its answer under `return`."""
    module = _TYPES_IN.get(operation)
    known = vars(import_module(f"jobledger.engine.{module}")) if module else None
    return get_type_hints(declaration(operation), localns=known)


def parameters(operation: str) -> tuple[str, ...]:
    code = declaration(operation).__code__
    names: tuple[str, ...] = code.co_varnames[1 : code.co_argcount]
    return names


class Proxy:
    """Has the port's methods, and hands every call to one function, with named arguments."""

    def __init__(self, call: Call, prefix: str = "") -> None:
        self._call, self._prefix = call, prefix

    def __getattr__(self, name: str) -> Any:
        if name in _PARTS and not self._prefix:
            return Proxy(self._call, f"{name}.")
        operation = self._prefix + name
        names = parameters(operation)

        def method(*values: Any, **named: Any) -> Any:
            return self._call(operation, dict(zip(names, values, strict=False)) | named)

        return method
