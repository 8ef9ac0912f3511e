"""Types that msgspec can write a schema for. It fails on a field whose default is `Raw`."""

from functools import cache, reduce
from operator import or_
from types import UnionType
from typing import Any, get_args, get_origin

from msgspec import Raw, Struct, defstruct, field, json, structs


def describable(kind: Any) -> Any:
    """The same type, unless a struct in it has such a default. That one gets a stand-in."""
    if isinstance(kind, type) and issubclass(kind, Struct):
        return _stand_in(kind)
    parts = tuple(map(describable, get_args(kind)))
    if parts == get_args(kind):
        return kind
    return reduce(or_, parts) if isinstance(kind, UnionType) else get_origin(kind)[parts]


@cache
def _stand_in(kind: type[Struct]) -> type[Struct]:
    changed: list[Any] = []
    for each in structs.fields(kind):
        its_type, default, factory = describable(each.type), each.default, each.default_factory
        if isinstance(default, Raw):
            changed.append((each.name, Any, json.decode(default)))
        elif its_type != each.type:
            given: Any = {"default": default, "default_factory": factory}
            changed.append((each.name, its_type, field(**given)))
    if not changed:
        return kind
    return defstruct(
        kind.__name__, changed, bases=(kind,), module=kind.__module__,
        namespace={"__doc__": kind.__doc__},
    )  # fmt: skip
