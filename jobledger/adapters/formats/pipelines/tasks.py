"""A workflow's tasks as plain jobs, all in the directory of the workflow's file."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Raw, json
from msgspec.structs import replace

from jobledger.adapters.formats.experiments.section import Section
from jobledger.adapters.formats.pipelines import flow
from jobledger.adapters.formats.pipelines.shapes import stem
from jobledger.domain.job.spec import Origin, Spec
from jobledger.domain.pipeline.definition import Definition, Step


class Task(NamedTuple):
    id: str
    command: Sequence[str]
    parents: Sequence[str]
    reads: Sequence[str]
    writes: Sequence[str]
    job: Spec
    type: str = "Job"


def workflow(top: Section, format: str, name: str | None, tasks: Sequence[Task]) -> Definition:
    source = top.file.source
    directory = os.path.dirname(os.path.abspath(source.path))
    steps, files = [], []
    for task in tasks:
        arguments = {"command": task.command, "reads": task.reads, "writes": task.writes}
        # This machine's variables, such as PATH, would be wrong in an image.
        job = replace(task.job, chdir=directory, inherit_env=() if task.job.image else ("*",))
        raw = Raw(json.encode({key: value for key, value in arguments.items() if value}))
        steps.append(Step(task.id, task.type, raw, job, after=tuple(dict.fromkeys(task.parents))))
        reads = [flow.spelled(".", path) for path in task.reads]
        files.append(flow.Files(reads, [flow.spelled(".", path) for path in task.writes]))
    linked = flow.linked(top.file, steps, files)
    return Definition(linked, name or stem(top), origin=Origin(format, source.path))
