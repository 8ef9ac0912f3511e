"""Named resources, `ncpus=4:mem=8gb`: the type of each, and their totals."""

import re
from collections.abc import Iterable
from contextlib import suppress

from jobledger.domain.errors import BadInput
from jobledger.domain.resources.amounts import Duration, Size
from jobledger.domain.resources.lists import quote, unquote
from jobledger.domain.resources.value import parse_count

Amount = int | Size | Duration
#: Sorted by name, so that the order of writing does not affect equality.
Resources = tuple[tuple[str, Amount | str], ...]

_COUNTS = {"ncpus", "ngpus", "mpiprocs", "ompthreads", "nodect", "ppn", "gpus", "procs"}
_SIZES = {"mem", "vmem", "pmem", "pvmem", "file"}
_DURATIONS = {"walltime", "cput", "pcput", "min_walltime", "max_walltime", "soft_walltime"}
_TEXTS = {"host", "vnode", "arch", "aoe"}
STANDARD = _COUNTS | _SIZES | _DURATIONS | _TEXTS
_NAME = re.compile(r"[A-Za-z][\w.-]*", re.ASCII)


def parse_resource(name: str, text: str) -> Amount | str:
    """A resource's value. A site's own resource has the type that its value looks like."""
    if not text:
        raise BadInput(f"{name} has no value: fill it in, or remove it")
    if name in _COUNTS:
        return parse_count(text, name)
    if name in _SIZES:
        return Size.parse(text)
    if name in _DURATIONS:
        return Duration.parse(text)
    if name not in _TEXTS:
        with suppress(BadInput):
            return parse_count(text, name) if text.isdigit() else Size.parse(text)
    return text


def parse_resources(items: Iterable[str]) -> Resources:
    found: dict[str, Amount | str] = {}
    for item in items:
        name, equals, value = item.partition("=")
        if not (equals and _NAME.fullmatch(name)):
            raise BadInput(f"{item!r} is not a resource: write NAME=VALUE, such as ncpus=4")
        if name in _DURATIONS:
            raise BadInput(f"{name} is for the whole job: put a comma before it, not a colon")
        if name in found:
            raise BadInput(f"{name} is given twice in one chunk: remove one")
        found[name] = parse_resource(name, unquote(value))
    return tuple(sorted(found.items()))


def format_resources(resources: Resources) -> list[str]:
    return [
        f"{name}={quote(value.canonical() if isinstance(value, Size) else str(value))}"
        for name, value in resources
    ]


def add_up(counted: Iterable[tuple[int, Resources]]) -> dict[str, int | Size]:
    """The total of each resource that is a number or a size."""
    totals: dict[str, int] = {}
    sizes = set()
    for count, resources in counted:
        for name, value in resources:
            if isinstance(value, Size):
                sizes.add(name)
                value = value.bytes
            if isinstance(value, int) and name != "ompthreads":
                totals[name] = totals.get(name, 0) + count * value
    return {name: Size(total) if name in sizes else total for name, total in totals.items()}
