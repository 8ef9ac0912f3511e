"""Putting a bug into a module as it is imported, before any other can take a name from it."""

import sys
from collections.abc import Sequence
from functools import reduce
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

from chaos.planted.bugs import BUGS, Bug


def plant(names: Sequence[str]) -> None:
    bugs = [BUGS[name] for name in names]

    class Loader(SourceFileLoader):
        def exec_module(self, module: ModuleType) -> None:
            super().exec_module(module)
            for bug in bugs:
                if bug.module == module.__name__:
                    _replace(module, bug)

    class Finder:
        def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
            is_wanted = any(bug.module == name for bug in bugs)
            if spec := PathFinder.find_spec(name, path) if is_wanted else None:
                spec.loader = Loader(name, str(spec.origin))
            return spec

    sys.meta_path.insert(0, Finder())


def _replace(module: ModuleType, bug: Bug) -> None:
    *path, name = bug.name.split(".")
    owner = reduce(getattr, path, module)
    real = getattr(owner, name)
    setattr(owner, name, lambda *arguments, **named: bug.body(real, *arguments, **named))
