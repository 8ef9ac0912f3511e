"""WfCommons' WfFormat: a workflow that ran. What was measured then asks for nothing now."""

import math
import shlex
from typing import Any, Literal

from msgspec import Struct

from jobledger.adapters.formats.experiments.section import Section
from jobledger.adapters.formats.pipelines.shapes import shaped
from jobledger.adapters.formats.pipelines.tasks import Task, workflow
from jobledger.domain.job.spec import Spec
from jobledger.domain.pipeline.definition import Definition
from jobledger.domain.pipeline.references import text


class _Command(Struct):
    program: str = ""
    arguments: tuple[Any, ...] = ()


class _File(Struct):
    link: Literal["input", "output"]
    name: str


class _Task(Struct, rename="camel"):
    """Version 1.5 splits this between `specification` and `execution`."""

    id: str = ""
    name: str = ""
    parents: tuple[str, ...] = ()
    children: tuple[str, ...] = ()
    input_files: tuple[str, ...] = ()
    output_files: tuple[str, ...] = ()
    files: tuple[_File, ...] = ()
    command: _Command | None = None
    core_count: float | None = None
    cores: float | None = None


def definition(top: Section) -> Definition:
    body = top.need("workflow")
    if is_split := bool(specification := body.get("specification")):
        listed = specification.need("tasks")
        executed = body.get("execution").get("tasks")
        ran = {task.id: task for task in (shaped(executed, list[_Task]) if executed else ())}
    else:
        listed, ran = body.need("tasks", "jobs"), {}
    # Before 1.5, tasks refer to each other by name.
    named = [((t.id if is_split else t.name) or t.name, t) for t in shaped(listed, list[_Task])]
    parents = {name: list(task.parents) for name, task in named}
    for index, (name, task) in enumerate(named):
        for child in task.children:
            if child not in parents:
                raise listed.each()[index].get("children").error(f"no task is called {child!r}")
            parents[child].append(name)
    tasks = [_task(name, task, ran.get(name, task), parents[name]) for name, task in named]
    if idle := [task.id for task in tasks if not task.command]:
        said = f"{len(idle)} of its tasks, such as {idle[0]}, have no command, so it cannot start"
        top.file.warnings.append(top.file.source.at(None, said))
    return workflow(top, "wfformat", top.get("name").text(), tasks)


def _task(name: str, task: _Task, ran: _Task, parents: list[str]) -> Task:
    reads = [*task.input_files, *(file.name for file in task.files if file.link == "input")]
    writes = [*task.output_files, *(file.name for file in task.files if file.link == "output")]
    cores = ran.core_count or ran.cores or 1
    job = Spec(cpus=math.ceil(cores) if 1 < cores < 10**9 else 1)
    return Task(name, _words(ran.command or _Command()), parents, reads, writes, job)


def _words(command: _Command) -> list[str]:
    """A trace of Nextflow has a whole script as its program, indented after the first line."""
    program, arguments = command.program.strip(), list(map(text, command.arguments))
    if len(program.split(maxsplit=1)) < 2:
        return [program, *arguments] if program else []
    first, *others = program.split("\n")
    indent = min((len(line) - len(line.lstrip()) for line in others if line.strip()), default=0)
    script = "\n".join([first, *(line[indent:] for line in others)])
    if first.startswith("#!"):
        return [*first[2:].split(), "-c", script, *arguments]
    return ["bash", "-c", f"{script} {shlex.join(arguments)}".rstrip()]
