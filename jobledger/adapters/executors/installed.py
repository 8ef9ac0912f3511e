"""The executors that packages have registered under `jobledger.executors`."""

from collections.abc import Callable
from importlib.metadata import entry_points

from jobledger.adapters.executors.contract import Executor, Workplace

_GROUP = "jobledger.executors"


def is_installed(name: str) -> bool:
    return name in entry_points(group=_GROUP).names


def is_remote(name: str) -> bool:
    """Whether its jobs run elsewhere than on the worker's machine."""
    return bool(getattr(load(name), "is_remote", False))


def hands_over(name: str) -> bool:
    make = load(name)
    return hasattr(make, "adopt") or getattr(make, "hands_over", False)


def load(name: str) -> Callable[[Workplace], Executor]:
    """A worker of a site whose executor is not installed runs the jobs itself."""
    entries = entry_points(group=_GROUP)
    make: Callable[[Workplace], Executor] = entries[name if is_installed(name) else "local"].load()
    return make
