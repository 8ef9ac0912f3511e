"""The builder writes what a native file would, and the file's reader does the rest."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, Literal, TypedDict, TypeVar, Unpack, overload

from jobledger.adapters.formats.experiments.section import File, Section, Start
from jobledger.adapters.formats.pipelines import native
from jobledger.adapters.formats.source import Source
from jobledger.domain.errors import BadInput
from jobledger.domain.pipeline import graph
from jobledger.domain.pipeline.definition import Branch, Definition, Parameter
from jobledger.pipeline import steps
from jobledger.pipeline.steps import Step
from jobledger.pipeline.values import Condition, Reference

P = TypeVar("P", str, bool, int, float)
Word = str | int | float | os.PathLike[str] | Reference[Any]
Text = str | Reference[str]
Duration = str | timedelta
After = Sequence[Step | str]


class Retry(TypedDict, total=False):
    faults: Sequence[str]
    most: int
    interval: Duration
    backoff: float
    expiry: Duration


class Running(TypedDict, total=False):
    """What any step with a job may have."""

    after: After
    cache: bool | Duration
    retry: int | Retry | Sequence[Retry]
    property_files: Mapping[str, str]
    cpus: int
    memory: str
    gpus: int
    walltime: Duration
    site: str | Sequence[str]
    banned_sites: Sequence[str]
    arch: str
    os: str
    tags: Sequence[str]
    resources: Mapping[str, int]
    priority: int
    retries: int
    never_twice: bool
    inherit_env: Sequence[str]
    secrets: Sequence[str]
    account: str
    project: str
    queue: str
    vo: str
    labels: Mapping[str, str]


class Job(Running, total=False):
    """The fields of a plain step, as in a file."""

    function: str | Callable[..., Any]
    args: Sequence[Any]
    kwargs: Mapping[str, Any]
    env: Mapping[str, Word]
    reads: Sequence[Word]
    writes: Sequence[Word]
    image: str
    framework: Literal["tensorflow", "pytorch"]
    roles: Mapping[str, Mapping[str, Any]]
    volumes: Sequence[Mapping[str, Any]]
    inputs: Sequence[Word]
    input_data: Sequence[str]
    outputs: Sequence[str]
    output_data: Sequence[str]
    chdir: Word
    stdin: Word
    stdout: Word
    stderr: Word


class _Program(Source):
    """In place of a file's line, an error has the traceback of the call that caused it."""

    def at(self, line: int | None, message: str) -> str:
        return message


class Run:
    id = Reference[str]("run", "id")
    name = Reference[str]("run", "name")
    started_at = Reference[str]("run", "started_at")
    now = Reference[str]("run", "now")


class Pipeline:
    """Relative paths are relative to `directory`. `defaults` are for every plain step."""

    run = Run()

    def __init__(
        self, name: str, directory: str | os.PathLike[str] = ".", **defaults: Unpack[Job]
    ) -> None:
        self.name = name
        self._file = File(_Program(os.path.join(os.path.abspath(directory), "-"), "{}"), Start())
        self._steps = native.Steps(self._file, self._section("defaults", defaults))
        self._parameters: list[Parameter] = []
        self._branch: Branch | None = None

    def parameter(self, name: str, default: P | type[P], choices: Sequence[P] = ()) -> Reference[P]:
        """Give a type in place of a default, and each run must give a value."""
        given: dict[str, Any] = {"default": default}
        if isinstance(default, type):
            given = {"type": native.PARAMETER_TYPES.get(default, default.__name__)}
        section = self._section(name, given | {"choices": choices})
        self._parameters.append(native.parameter(name, section))
        return Reference("parameters", name)

    def job(
        self, name: str, command: str | Sequence[Word] | None = None, **fields: Unpack[Job]
    ) -> steps.JobStep:
        """A command, or else a `function`. A text is a line for /bin/sh."""
        self._add(name, {"command": command, **fields})
        return steps.JobStep(name)

    def condition(
        self, name: str, *tests: Condition | Reference[bool], after: After = ()
    ) -> steps.ConditionStep:
        """It holds if all the tests do."""
        if not tests or not all(isinstance(test, Condition | Reference) for test in tests):
            raise BadInput(f"{name}: give comparisons of references, such as step.result < 5")
        texts = [test.text if isinstance(test, Condition) else repr(test) for test in tests]
        self._add(name, {"if": texts, "after": after})
        return steps.ConditionStep(name, self._inside)

    def fail(self, name: str, message: Text, after: After = ()) -> Step:
        self._add(name, {"fail": message, "after": after})
        return Step(name)

    def register(
        self,
        name: str,
        group: Text,
        model: Word | None = None,
        *,
        image: Text | None = None,
        approval: Text | None = None,
        description: Text | None = None,
        metadata: Mapping[str, Word] | None = None,
        after: After = (),
    ) -> steps.SageMakerStep:
        """Add a version to a group in the model registry."""
        given = {"group": group, "model": model, "image": image, "approval": approval}
        words = {"description": description, "metadata": metadata}
        self._add(name, {"register": given | words, "after": after})
        return steps.SageMakerStep(name)

    def tune(
        self,
        name: str,
        search_space: Mapping[str, Any] | str,
        trial: Mapping[str, Any],
        *,
        after: After = (),
        **experiment: Any,
    ) -> steps.TuningStep:
        """`trial` has a job's fields, and `experiment` the others of an experiment file."""
        given = {"search_space": search_space, "trial": trial, **experiment}
        self._add(name, {"tune": given, "after": after})
        return steps.TuningStep(name)

    @overload
    def sagemaker(
        self, name: str, type: Literal["Processing"], arguments: Mapping[str, Any],
        **fields: Unpack[Running],
    ) -> steps.ProcessingStep: ...  # fmt: skip
    @overload
    def sagemaker(
        self, name: str, type: Literal["Training"], arguments: Mapping[str, Any],
        **fields: Unpack[Running],
    ) -> steps.TrainingStep: ...  # fmt: skip
    @overload
    def sagemaker(
        self, name: str, type: Literal["Transform", "Model", "RegisterModel", "Tuning"],
        arguments: Mapping[str, Any], **fields: Unpack[Running],
    ) -> steps.SageMakerStep: ...  # fmt: skip
    def sagemaker(
        self, name: str, type: str, arguments: Mapping[str, Any], **fields: Unpack[Running]
    ) -> steps.SageMakerStep:
        """A step of one of SageMaker's types. `arguments` are its request."""
        self._add(name, {"type": type, "arguments": arguments, **fields})
        kinds = {"Processing": steps.ProcessingStep, "Training": steps.TrainingStep}
        return kinds.get(type, steps.SageMakerStep)(name)

    def definition(self) -> Definition:
        """Raises `BadInput` for a cycle, or a reference that leads nowhere."""
        found = Definition(self._steps.linked(), self.name, tuple(self._parameters))
        graph.refuse(graph.Graph(found).problems)
        return found

    def _section(self, name: str, fields: Mapping[str, Any]) -> Section:
        return Section(self._file, (name,), _plain(fields))

    def _add(self, name: str, fields: Mapping[str, Any]) -> None:
        self._steps.add(name, self._section(name, fields), self._branch)

    @contextmanager
    def _inside(self, branch: Branch) -> Iterator[None]:
        outer, self._branch = self._branch, branch
        try:
            yield
        finally:
            self._branch = outer


def _plain(value: Any) -> Any:
    """As a file would have it."""
    if isinstance(value, Reference | os.PathLike):
        return str(value)
    if isinstance(value, Step):
        return value.name
    if isinstance(value, timedelta):
        return f"{value.total_seconds():f}s"
    if isinstance(value, Mapping):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if not callable(value):
        return value
    name = f"{value.__module__}:{getattr(value, '__qualname__', '<object>')}"
    if "<" in name or name.startswith("__main__:"):
        raise BadInput(f"a worker could not import {name}: define it at the top of a module")
    return name
