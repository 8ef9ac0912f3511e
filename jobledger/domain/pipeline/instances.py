"""What SageMaker's instance types come to in CPUs, memory and GPUs."""

import re
from collections.abc import Callable
from typing import Any

from msgspec.structs import astuple, replace

from jobledger.domain.errors import BadInput
from jobledger.domain.job.work import Placement, Size
from jobledger.domain.pipeline.requests import Task
from jobledger.domain.quantities import format_duration, format_size

_TYPE = re.compile(r"ml\.(([a-z]+)\d[a-z0-9-]*)\.(medium|large|([1-9]\d{0,2})?xlarge)", re.ASCII)
#: The types of SageMaker's own local mode.
_LOCAL = {"local": Size(1, None, 0), "local_gpu": Size(1, None, 1)}
#: GiB for each CPU, by family or by its letter.
_MEMORY = {"m": 4, "t": 4, "c": 2, "c4": 1.875, "c5n": 2.625, "r": 8}
_ACCELERATED = {"g4dn": 4, "g5": 4, "g6": 4, "g6e": 8, "g7": 4, "inf2": 4, "trn1": 4, "trn1n": 4}
#: A g family has one GPU in its other sizes. Trainium and Inferentia chips are not GPUs.
_GPUS = {"12xlarge": 4, "24xlarge": 4, "48xlarge": 8}
#: CPUs, GiB and GPUs of those that follow no rule.
_LISTED = {
    "t2.medium": (2, 4, 0),
    "t3.medium": (2, 4, 0),
    "c4.8xlarge": (36, 60, 0),
    "c5n.9xlarge": (36, 96, 0),
    "c5n.18xlarge": (72, 192, 0),
    "g7.12xlarge": (48, 192, 2),
    "g7e.2xlarge": (8, 64, 1),
    "g7e.4xlarge": (16, 128, 1),
    "g7e.8xlarge": (32, 256, 1),
    "g7e.12xlarge": (48, 512, 2),
    "g7e.24xlarge": (96, 1024, 4),
    "g7e.48xlarge": (192, 2048, 8),
    "p2.xlarge": (4, 61, 1),
    "p2.8xlarge": (32, 488, 8),
    "p2.16xlarge": (64, 732, 16),
    "p3.2xlarge": (8, 61, 1),
    "p3.8xlarge": (32, 244, 4),
    "p3.16xlarge": (64, 488, 8),
    "p3dn.24xlarge": (96, 768, 8),
    "p4d.24xlarge": (96, 1152, 8),
    "p4de.24xlarge": (96, 1152, 8),
    "p5.4xlarge": (16, 256, 1),
    "p5.48xlarge": (192, 2048, 8),
    "p5e.48xlarge": (192, 2048, 8),
    "p5en.48xlarge": (192, 2048, 8),
    "p6-b200.48xlarge": (192, 2048, 8),
    "p6-b300.48xlarge": (192, 4096, 8),
    "p6e-gb200.36xlarge": (144, 960, 4),
    "trn2.48xlarge": (192, 2048, 0),
}


def size(type: str) -> Size:
    if type in _LOCAL:
        return _LOCAL[type]
    if found := _TYPE.fullmatch(type):
        family, letter, name, times = found.groups()
        if listed := _LISTED.get(f"{family}.{name}"):
            return Size(listed[0], listed[1] << 30, listed[2])
        cpus = {"medium": 1, "large": 2}.get(name) or 4 * int(times or 1)
        if each := _ACCELERATED.get(family) or _MEMORY.get(family) or _MEMORY.get(letter):
            gpus = _GPUS.get(name, 1) if letter == "g" else 0
            return Size(cpus, int(cpus * each * 2**30), gpus)
    raise BadInput(
        f"the size of the instance type {type!r} is not known: name another with "
        f"--instance {type}=TYPE, such as ml.m5.large or local"
    )


def replacement(task: Task, placement: Placement) -> str | None:
    return placement.instances.get(task.instance) or placement.instances.get("*")


def asked(task: Task, placement: Placement) -> Size:
    """All its instances together, since they run as one host."""
    other = replacement(task, placement)
    one, count = size(other or task.instance), 1 if other else task.count
    cpus, memory, gpus = (each and each * count for each in (one.cpus, one.memory, one.gpus))
    return replace(one, cpus=cpus, memory=memory, gpus=gpus, walltime=task.walltime)


def granted(task: Task, placement: Placement) -> Size:
    pairs = zip(astuple(asked(task, placement)), astuple(placement.most or Size()), strict=True)
    return Size(*(it if it is None or most is None else min(it, most) for it, most in pairs))


def cuts(task: Task, placement: Placement) -> list[str]:
    """Each amount that a cap has lowered, in words."""
    forms: dict[str, Callable[[Any], str]] = {
        "CPUs": str, "memory": format_size, "GPUs": str, "walltime": format_duration,
    }  # fmt: skip
    sizes = astuple(asked(task, placement)), astuple(granted(task, placement))
    return [
        f"{name} {say(got)} of {say(wanted)}"
        for (name, say), wanted, got in zip(forms.items(), *sizes, strict=True)
        if got != wanted
    ]
