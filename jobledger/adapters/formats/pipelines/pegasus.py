"""A Pegasus 5 abstract workflow, with the programs that its transformation catalog names."""

import os
import re
import shlex
from contextlib import suppress
from typing import Any, Literal

from msgspec import Struct

from jobledger.adapters.formats.experiments.section import File, Section
from jobledger.adapters.formats.pipelines.reader import document_of
from jobledger.adapters.formats.pipelines.shapes import shaped
from jobledger.adapters.formats.pipelines.tasks import Task, workflow
from jobledger.adapters.formats.source import load
from jobledger.domain.errors import BadInput
from jobledger.domain.job.spec import Spec
from jobledger.domain.pipeline.definition import Definition
from jobledger.domain.pipeline.references import text
from jobledger.domain.quantities import parse_size

Profiles = dict[str, dict[str, Any]]
#: The profiles that ask for something. Of two for one field, the later holds.
_FIELDS = {
    ("condor", "request_cpus"): "cpus",
    ("condor", "request_gpus"): "gpus",
    ("condor", "request_memory"): "memory",
    ("globus", "maxwalltime"): "walltime",
    ("dagman", "retry"): "retries",
    ("pegasus", "cores"): "cpus",
    ("pegasus", "gpus"): "gpus",
    ("pegasus", "memory"): "memory",
}


class _Use(Struct):
    lfn: str
    type: Literal["input", "output", "inout", "checkpoint"]


class _Job(Struct):
    id: str
    type: str = "job"
    name: str = ""
    namespace: str | None = None
    version: str | float | None = None
    arguments: tuple[str | int | float | bool, ...] = ()
    uses: tuple[_Use, ...] = ()
    stdin: str | None = None
    stdout: str | None = None
    stderr: str | None = None
    profiles: Profiles = {}
    hooks: Any = None


class _Edges(Struct):
    id: str
    children: tuple[str, ...] = ()


class _Installation(Struct):
    name: str
    pfn: str
    container: str | None = None
    profiles: Profiles = {}


class _Transformation(Struct):
    name: str
    sites: tuple[_Installation, ...]
    namespace: str | None = None
    version: str | float | None = None
    profiles: Profiles = {}


class _Container(Struct):
    name: str
    image: str
    mounts: Any = None
    profiles: Profiles = {}


class _Catalog(Struct):
    transformations: tuple[_Transformation, ...] = ()
    containers: tuple[_Container, ...] = ()


def definition(top: Section) -> Definition:
    sections = top.need("jobs").each()
    jobs = [shaped(section, _Job) for section in sections]
    parents: dict[str, list[str]] = {job.id: [] for job in jobs}
    for section in top.get("jobDependencies").each():
        edges = shaped(section, _Edges)
        for id in (edges.id, *edges.children):
            if id not in parents:
                raise section.error(f"no job has the id {id!r}")
        for child in edges.children:
            parents[child].append(edges.id)
    reader = _Tasks(top)
    tasks = [reader.task(*each, parents[each[0].id]) for each in zip(jobs, sections, strict=True)]
    if top.get("hooks") or any(job.hooks for job in jobs):
        reader.say("hooks are not run")
    if top.get("siteCatalog"):
        reader.say("its siteCatalog is not used: give a file of it to `jobledger site add`")
    if top.get("replicaCatalog"):
        reader.say("its replicaCatalog is not used: put the input files beside this one")
    if variable := re.search(r"\$\{\w+\}", top.file.source.text):
        reader.say(f"variables such as {variable[0]} are not filled in")
    for said, names in reader.unused.items():
        reader.say(f"{said}: {', '.join(sorted(names)[:8])}" + ", …" * (len(names) > 8))
    return workflow(top, "pegasus", top.get("name").text(), tasks)


def _catalog(top: Section) -> _Catalog:
    """Its own, or the one that Pegasus looks for by default."""
    section, beside = top.get("transformationCatalog"), top.file.resolve("transformations.yml")
    if not section and os.path.isfile(beside):
        section = Section(File(source := load(beside)), (), document_of(source))
    return shaped(section, _Catalog) if section else _Catalog()


class _Tasks:
    def __init__(self, top: Section) -> None:
        self._file, catalog, profiles = top.file, _catalog(top), top.get("profiles")
        self._programs = {(t.namespace, t.name, t.version): t for t in catalog.transformations}
        self._containers = {each.name: each for each in catalog.containers}
        self._profiles: Profiles = shaped(profiles, Profiles) if profiles else {}
        self.unused: dict[str, set[str]] = {}

    def say(self, warning: str) -> None:
        self._file.warnings.append(self._file.source.at(None, warning))

    def _note(self, said: str, name: str) -> None:
        self.unused.setdefault(said, set()).add(name)

    def task(self, job: _Job, section: Section, parents: list[str]) -> Task:
        reads = [use.lfn for use in job.uses if use.type in ("input", "inout")]
        writes = [use.lfn for use in job.uses if use.type in ("output", "inout")]
        if job.type != "job":
            return Task(job.id, (), parents, reads, writes, Spec(), job.type)
        if not job.name:
            raise section.error("a job needs the name of its transformation")
        program, image, layers = self._program(job, section)
        fields = self._fields([*layers[:1], self._profiles, job.profiles, *layers[1:]], section)
        spec = Spec(
            name=job.name, image=image, stdin=job.stdin, stdout=job.stdout, stderr=job.stderr,
            **fields,
        )  # fmt: skip
        # Pegasus joins the arguments into one line, so one of them may hold several words.
        line = " ".join(map(text, job.arguments))
        words = line.split()
        with suppress(ValueError):
            words = shlex.split(line)
        return Task(job.id, [program, *words], parents, reads, writes, spec)

    def _program(self, job: _Job, section: Section) -> tuple[str, str | None, list[Profiles]]:
        """With its image, and the profiles of its container and then of itself."""
        known = self._programs.get((job.namespace, job.name, job.version))
        if not known or not known.sites:
            self._note("no catalog has these programs, so they are looked for on PATH", job.name)
            return job.name, None, [{}]
        site = next((each for each in known.sites if each.name == "local"), known.sites[0])
        program = site.pfn.removeprefix("file://")
        if "://" in program:
            self._note("these programs are not fetched, and are looked for on PATH", job.name)
            program = job.name
        if not site.container:
            return program, None, [{}, known.profiles, site.profiles]
        if not (container := self._containers.get(site.container)):
            raise section.error(f"the catalog has no container {site.container!r}: add it")
        if container.mounts:
            self._note("the mounts of these containers are not made", container.name)
        image = re.sub(r"^docker:/+|^file://", "", container.image)
        return program, image, [container.profiles, known.profiles, site.profiles]

    def _fields(self, layers: list[Profiles], section: Section) -> dict[str, Any]:
        given = {
            (space, key if space == "env" else key.lower()): text(value)
            for layer in layers
            for space, values in layer.items()
            for key, value in values.items()
        }
        env = {key: value for (space, key), value in given.items() if space == "env"}
        found: dict[str, Any] = {"env": env or None}
        for profile, field in _FIELDS.items():
            if (value := given.get(profile)) is not None:
                try:
                    found[field] = _amount(field, value.strip())
                except (BadInput, ValueError):
                    problem = f"the profile {'.'.join(profile)} must be an amount, not {value!r}"
                    raise section.error(problem) from None
        for space, key in given.keys() - _FIELDS.keys():
            if space != "env":
                self._note("these profiles are not used", f"{space}.{key}")
        return found


def _amount(field: str, value: str) -> int:
    """A bare size is in megabytes, and a walltime in minutes."""
    if field == "memory":
        return parse_size(f"{value}mb" if value[-1:].isdigit() else value)
    return int(value) * (60 if field == "walltime" else 1)
