"""The edges that files imply: a step waits for those that write what it reads."""

import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from jobledger.adapters.formats.experiments.section import File
from jobledger.domain.pipeline.definition import Step

#: Many steps that all write and read one directory would each wait for all the others.
MOST_EDGES = 10_000_000
_LONGEST_PATH = 4096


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


def linked(file: File, steps: Sequence[Step], files: Sequence[Files]) -> tuple[Step, ...]:
    """The steps with those edges. A directory stands for all that is in it."""
    writers: dict[str, list[str]] = {}
    for step, each in zip(steps, files, strict=True):
        if max(map(len, (*each.reads, *each.writes)), default=0) > _LONGEST_PATH:
            problem = f"step {step.name}: a path may have {_LONGEST_PATH:,} characters: shorten it"
            raise file.source.error(None, problem)
        for path in set(each.writes):
            writers.setdefault(path, []).append(step.name)
    read = {path for each in files for path in each.reads}
    inside: dict[str, list[str]] = {}
    for path, names in writers.items():
        for parent in read.intersection(_parents(path)):
            inside.setdefault(parent, []).extend(names)
    found, edges = [], 0
    for step, each in zip(steps, files, strict=True):
        needs: set[str] = set()
        for path in each.reads:
            needs.update(inside.get(path, ()), writers.get(path, ()))
            for parent in _parents(path):
                needs.update(writers.get(parent, ()))
        needs.difference_update(step.after, (step.name,))
        if (edges := edges + len(needs)) > MOST_EDGES:
            raise file.source.error(
                None,
                f"its steps' files imply over {MOST_EDGES:,} edges: let each step name only the "
                "files that it reads and writes",
            )
        found.append(replace(step, after=(*step.after, *sorted(needs))) if needs else step)
    shared = sorted(path for path, names in writers.items() if len(names) > 1 and path in read)
    for path in shared[:5]:
        said = f"{len(writers[path])} steps write {path}, and those that read it wait for them all"
        file.warnings.append(file.source.at(None, said))
    return tuple(found)
