"""What `pbsnodes -a` lists."""

import re
from collections.abc import Iterator

from jobledger.adapters.histories.history import Item, Rejected
from jobledger.adapters.histories.pbs.attributes import count, size
from jobledger.adapters.histories.pbs.listing import Listed, first
from jobledger.adapters.histories.text import Unusable, intact
from jobledger.domain.errors import BadInput
from jobledger.domain.site.events import Node

HEADING = re.compile(r"([^\s=:;|]+)\s*$")
FIRST_ATTRIBUTE = re.compile(r"\s+(state|Mom|Host|ntype|np) = ")
_PHYSICAL_MEMORY = re.compile(r"\bphysmem=(\w+)")


def read(listing: Iterator[Listed | Rejected]) -> Iterator[Item]:
    for listed in listing:
        if isinstance(listed, Rejected):
            yield listed
            continue
        if not listed.name:
            raise Unusable(listed.line, "these nodes are not PBS's: use `pbsnodes -a -F json`")
        try:
            yield _node(listed)
        except BadInput as error:
            yield Rejected(listed.line, str(error))


def _node(listed: Listed) -> Node:
    node = listed.attributes
    state = first(node, "state")
    if state is None:
        raise BadInput(f"node {listed.name[:60]!r} has no state")
    reported = _PHYSICAL_MEMORY.search(node.get("status", ""))
    return Node(
        intact(listed.name),
        state,
        count(first(node, "resources_available.ncpus", "np")),
        size(first(node, "resources_available.mem") or (reported[1] if reported else None)),
        count(first(node, "resources_available.ngpus", "gpus")),
        tuple(filter(None, (first(node, "properties") or "").split(","))),
        first(node, "note", "comment"),
    )
