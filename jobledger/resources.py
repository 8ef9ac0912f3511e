"""The PBS resource language, as immutable values. `docs/resources.md` describes it."""

from jobledger.domain.resources.amounts import Duration, Size
from jobledger.domain.resources.job_id import JobId
from jobledger.domain.resources.limit import Limit, LimitRule
from jobledger.domain.resources.lists import LicenseCount, StringList, VariableList
from jobledger.domain.resources.obfuscation import Obfuscation
from jobledger.domain.resources.placement import ExecHost, ExecVnode, HostSlots, Vnode
from jobledger.domain.resources.select import Chunk, NodeGroup, Nodes, Select

__all__ = [
    "Chunk",
    "Duration",
    "ExecHost",
    "ExecVnode",
    "HostSlots",
    "JobId",
    "LicenseCount",
    "Limit",
    "LimitRule",
    "NodeGroup",
    "Nodes",
    "Obfuscation",
    "Select",
    "Size",
    "StringList",
    "VariableList",
    "Vnode",
]
