"""The edges that files imply: a step waits for those that write what it reads."""

import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from jobledger.domain.pipeline.definition import Step


class Files(NamedTuple):
    """One step's, each in the same spelling wherever it is named."""

    reads: Sequence[str] = ()
    writes: Sequence[str] = ()


def spelled(directory: str, path: str) -> str:
    if "://" in path:
        return path.rstrip("/")
    return os.path.normpath(path if path.startswith("/") else f"{directory}/{path}")


def _parents(path: str) -> Iterator[str]:
    while path := path.rpartition("/")[0]:
        yield path


def linked(steps: Sequence[Step], files: Sequence[Files]) -> tuple[tuple[Step, ...], list[str]]:
    """The steps with those edges, and warnings. A directory stands for all that is in it."""
    writers: dict[str, list[str]] = {}
    for step, each in zip(steps, files, strict=True):
        for path in set(each.writes):
            writers.setdefault(path, []).append(step.name)
    read = {path for each in files for path in each.reads}
    inside: dict[str, list[str]] = {}
    for path, names in writers.items():
        for parent in read.intersection(_parents(path)):
            inside.setdefault(parent, []).extend(names)
    found = []
    for step, each in zip(steps, files, strict=True):
        needs: set[str] = set()
        for path in each.reads:
            needs.update(inside.get(path, ()), writers.get(path, ()))
            for parent in _parents(path):
                needs.update(writers.get(parent, ()))
        needs.difference_update(step.after, (step.name,))
        found.append(replace(step, after=(*step.after, *sorted(needs))) if needs else step)
    shared = sorted(path for path, names in writers.items() if len(names) > 1 and path in read)
    warnings = [
        f"{len(writers[path])} steps write {path}, and those that read it wait for them all"
        for path in shared[:5]
    ]
    return tuple(found), warnings
