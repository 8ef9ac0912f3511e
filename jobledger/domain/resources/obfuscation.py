"""Replace names consistently, so that a history can be shared."""

import hmac
from dataclasses import dataclass, field, replace
from typing import TypeVar, cast

from jobledger.domain.errors import BadInput
from jobledger.domain.resources.job_id import JobId
from jobledger.domain.resources.limit import EVERYONE, GENERIC, Limit
from jobledger.domain.resources.lists import LicenseCount, StringList, VariableList
from jobledger.domain.resources.named import STANDARD, Resources
from jobledger.domain.resources.placement import ExecHost, ExecVnode, Vnode
from jobledger.domain.resources.select import Nodes, Select
from jobledger.domain.resources.value import Value

V = TypeVar("V", bound=Value)


@dataclass(frozen=True)
class Obfuscation:
    """The same key gives the same aliases. Whoever has the key can test a guess at a name."""

    key: bytes = field(repr=False)

    def __post_init__(self) -> None:
        if not self.key:
            raise BadInput("an obfuscation needs a key: use secrets.token_bytes()")

    def alias(self, name: str) -> str:
        """What stands for a name. It is valid wherever the language takes one."""
        digest = hmac.digest(self.key, name.encode(errors="surrogatepass"), "sha256")
        return "x" + digest[:8].hex()

    def apply(self, value: V) -> V:
        """The value with its names and texts replaced, and its amounts as they were."""
        return cast(V, self._apply(value))

    def _apply(self, value: Value) -> Value:
        alias = self.alias
        match value:
            case StringList(items=strings):
                return StringList(tuple(map(alias, strings)))
            case VariableList(items=variables):
                return VariableList(tuple((alias(k), v and alias(v)) for k, v in variables))
            case LicenseCount(items=counts):
                return LicenseCount(tuple((alias(name), count) for name, count in counts))
            case Select(chunks=chunks):
                return Select(tuple(replace(c, resources=self._each(c.resources)) for c in chunks))
            case Nodes(groups=groups):
                hidden = (
                    replace(
                        group,
                        resources=self._each(group.resources),
                        host=group.host and alias(group.host),
                        properties=tuple(map(alias, group.properties)),
                    )
                    for group in groups
                )
                return replace(value, groups=tuple(hidden))
            case ExecVnode(chunks=placed):
                return ExecVnode(tuple(tuple(map(self._vnode, chunk)) for chunk in placed))
            case ExecHost(entries=entries):
                return ExecHost(tuple(replace(e, host=alias(e.host)) for e in entries))
            case JobId(server=server):
                return replace(value, server=server and alias(server))
            case Limit(rules=rules, resource=resource):
                rules = tuple(
                    r if r.entity in (EVERYONE, GENERIC) else replace(r, entity=alias(r.entity))
                    for r in rules
                )
                return replace(value, rules=rules, resource=resource and self._resource(resource))
        return value

    def _vnode(self, vnode: Vnode) -> Vnode:
        # `node7[1]` is a part of the host `node7`, and must remain one.
        host, bracket, part = vnode.name.partition("[")
        return Vnode(self.alias(host) + bracket + part, self._each(vnode.resources))

    def _resource(self, name: str) -> str:
        # PBS's own resources say nothing about a site, and totals depend on them.
        return name if name in STANDARD else self.alias(name)

    def _each(self, resources: Resources) -> Resources:
        hidden = {
            self._resource(name): self.alias(value) if isinstance(value, str) else value
            for name, value in resources
        }
        return tuple(sorted(hidden.items()))
