"""What this machine has."""

import os
from contextlib import suppress

from jobledger.domain.capacity import Resources
from jobledger.domain.site.description import Description


def capacity() -> Resources:
    """The CPUs and memory that this process may use, which can be less than all."""
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    with suppress(OSError, ValueError), open("/sys/fs/cgroup/memory.max") as limit:
        memory = min(memory, int(limit.read()))
    return Resources(len(os.sched_getaffinity(0)), memory, len(gpus()))


def description() -> Description:
    system = os.uname()
    return Description(arch=system.machine, os=system.sysname.lower())


def gpus() -> list[str]:
    """The NVIDIA devices, by the names that CUDA_VISIBLE_DEVICES takes."""
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return [name for name in visible.split(",") if name not in ("", "-1", "NoDevFiles")]
    try:
        return [str(index) for index, _ in enumerate(os.listdir("/proc/driver/nvidia/gpus"))]
    except OSError:
        return []
