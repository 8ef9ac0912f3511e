"""A native step's job: the fields that may hold references, and the rest as a `Spec`."""

import os
from typing import Any

from msgspec import json
from msgspec.structs import replace

from jobledger.adapters.formats.experiments.section import File, Section
from jobledger.adapters.formats.native import job_spec
from jobledger.adapters.formats.pipelines import expressions, flow, shell_line
from jobledger.adapters.formats.pipelines.expressions import OPEN
from jobledger.domain import strict_json
from jobledger.domain.errors import BadInput
from jobledger.domain.job.spec import Spec
from jobledger.domain.pipeline.references import text
from jobledger.domain.sanity import is_local_file

ARGUMENTS = ("command", "env", "args", "kwargs", "reads", "writes")


class Jobs:
    def __init__(self, file: File) -> None:
        self._file = file
        self.directory = os.path.abspath(file.resolve("."))
        #: The steps of a large pipeline differ in little but their commands.
        self._specs: dict[tuple[bytes, bool], Spec] = {}

    def spec(self, step: Section, fields: dict[str, Any], is_plain: bool = True) -> Spec:
        """A plain job starts in the file's directory, unless it has `inputs` or only an image."""
        rest = {key: value for key, value in fields.items() if key not in ARGUMENTS}
        has_files = "reads" in fields or "writes" in fields
        key = json.encode([rest, is_plain]), has_files
        if found := self._specs.get(key):
            return found
        for name, value in rest.items():
            if OPEN in text(value):
                problem = f"a reference can be only in {', '.join(ARGUMENTS)}"
                raise step.get(name).error(problem)
        spec = job_spec(self._file.source, (0, *step.place), rest | {"command": "-"})
        inputs = tuple(self.path(it) if is_local_file(it) else it for it in spec.input_sandbox)
        spec = replace(spec, command=(), input_sandbox=inputs)
        is_on_disk = self._file.is_on_disk
        if is_plain and not inputs and (spec.chdir or has_files or not spec.image):
            if spec.chdir or is_on_disk:
                spec = replace(spec, chdir=self.path(spec.chdir or "."))
            elif has_files:
                raise step.error("a request has no directory for reads and writes: give it a chdir")
            elif not spec.roles:
                spec = replace(spec, fresh_directory=True)
        if is_plain and is_on_disk and not spec.image and "inherit_env" not in rest:
            spec = replace(spec, inherit_env=("*",))
        self._specs[key] = spec
        return spec

    def path(self, path: str) -> str:
        return os.path.abspath(self._file.resolve(path))

    def files(self, spec: Spec, arguments: dict[str, Any], also_written: list[str]) -> flow.Files:
        """Two paths with references are the same if they are written the same."""
        here = spec.chdir or self.directory
        reads = [flow.spelled(here, _outline(path)) for path in arguments.get("reads", ())]
        writes = [flow.spelled(here, _outline(path)) for path in arguments.get("writes", ())]
        return flow.Files(reads, writes + [flow.spelled(here, path) for path in also_written])

    def reading(self, path: Any) -> flow.Files:
        """Of a step that has no job, and so no directory but the file's."""
        return flow.Files([flow.spelled(self.directory, _outline(path))] if path else [])


def _outline(path: Any) -> str:
    if isinstance(path, dict) and "Std:Join" in path:
        return "".join(map(text, path["Std:Join"]["Values"]))
    return text(path)


def arguments(step: Section, fields: dict[str, Any]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name in ARGUMENTS:
        if (given := fields.get(name)) is None:
            continue
        try:
            if name == "command":
                is_line = isinstance(given, str) and given.strip()
                listed = ["/bin/sh", "-c", given] if is_line else words(given)
                found[name], variables = shell_line.command(listed)
                found |= {"env": variables} if variables else {}
            elif name == "env":
                if not isinstance(given, dict):
                    raise BadInput("write names and values under it, one on each line")
                values = map(expressions.value, words(list(given.values())))
                found[name] = dict(zip(given, values, strict=True)) | found.get(name, {})
            elif name in ("args", "kwargs"):
                if not isinstance(given, list if name == "args" else dict):
                    raise BadInput("write a list" if name == "args" else "write names and values")
                found[name] = expressions.value(given)
                strict_json.encode(given)
            else:
                found[name] = expressions.value(words(given))
        except BadInput as error:
            raise step.get(name).error(str(error)) from None
    return found


def words(given: Any) -> list[str]:
    listed = given if isinstance(given, list) else [given]
    if all(type(each) is str for each in listed):
        return listed
    if any(each is None or isinstance(each, dict | list) for each in listed):
        raise BadInput("each value must be a text: put it in quotes")
    return list(map(text, listed))
