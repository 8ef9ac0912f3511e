"""A script's spec while its options are being read."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal

from jobledger.adapters.formats.placeholders import refuse_placeholder
from jobledger.adapters.formats.scripts.header import read_header
from jobledger.adapters.formats.scripts.options import Option, Syntax, split_options
from jobledger.adapters.formats.source import Reading, Source
from jobledger.domain.errors import BadInput
from jobledger.domain.job.spec import Origin, Script, Spec
from jobledger.domain.resources.lists import VariableList

#: Products of counts must fit the ledger's columns.
MAX_COUNT = 2**31 - 1
MAX_BYTES = 2**63 - 1


class Draft:
    def __init__(self, source: Source, dialect: Literal["pbs", "slurm"]) -> None:
        self.source = source
        self.dialect = dialect
        self.file_name = os.path.basename(source.path)
        #: Fields of the `Spec`, and of its `Script`.
        self.spec: dict[str, Any] = {"name": self.file_name}
        self.script: dict[str, Any] = {}
        self._directives, self._warnings = read_header(source, dialect)
        self._kept: list[Option] = []

    def options(self, syntax: Syntax) -> list[Option]:
        options: list[Option] = []
        for directive in self._directives:
            try:
                options += split_options(directive, syntax)
            except BadInput as error:
                raise self.source.error(directive.line, str(error)) from None
        return options

    @contextmanager
    def reading(self, option: Option) -> Iterator[None]:
        """Give a refusal of the option's value its file and line."""
        try:
            yield
        except BadInput as error:
            hint = ". No shell expands variables in a directive" if "$" in option.value else ""
            raise self.source.error(option.line, f"{option}: {error}{hint}") from None

    def text(self, option: Option, *, expanded: bool = False) -> str:
        """A value that is a name or a path. `expanded`: the scheduler fills in its variables."""
        refuse_placeholder(value := option.value)
        if not value:
            raise BadInput("the value is blank: fill it in, or remove the option")
        if "$" in value and not expanded:
            self.warn(option, "no shell expands variables in a directive, so $ stays as it is")
        return value

    def export(self, option: Option, variables: VariableList) -> None:
        for name, value in variables.items:
            env = self.spec.setdefault("env", {})
            # `A=$A` can only mean the submitter's value, though no shell reads the line.
            if value is None or value in (f"${name}", f"${{{name}}}"):
                env.pop(name, None)
                self.inherit(name)
                continue
            if re.search(r"\$[{(\w]", value):
                self.warn(option, f"no shell expands a directive, so {name} holds the $ as it is")
            env[name] = value

    def inherit(self, name: str) -> None:
        self.spec.setdefault("inherit_env", {})[name] = None

    def allocate(self, cpus: int, memory: int | None, gpus: int, **layout: int | None) -> None:
        """Set the job's totals, and how the script expects them to be laid out."""
        if max(cpus, gpus, layout["tasks"] or 0) > MAX_COUNT or (memory or 0) > MAX_BYTES:
            line = self._directives[0].line
            raise self.source.error(
                line, "no machine has what these directives add up to: ask for less"
            )
        self.spec |= {"cpus": cpus, "memory": memory or None, "gpus": gpus}
        self.script |= {"cpus": cpus, **layout}

    def keep(self, option: Option) -> None:
        self._kept.append(option)

    def warn(self, option: Option, message: str) -> None:
        self.warn_at(option.line, f"{option}: {message}")

    def warn_at(self, line: int, message: str) -> None:
        self._warnings.append(self.source.at(line, message))

    def finish(self, interpreter: tuple[str, ...], arguments: tuple[str, ...] = ()) -> Reading:
        kept = sorted(self._kept, key=lambda option: option.line)
        written = tuple(dict.fromkeys(map(str, kept)))
        if kept:
            self.warn_at(
                kept[0].line, f"kept, with no effect on the local site: {', '.join(written)}"
            )
        # The name marks the script's place in the command, so it must be unlike the words before.
        name = f"./{self.file_name}" if self.file_name in interpreter else self.file_name
        inherited = self.spec.pop("inherit_env", ())
        spec = Spec(
            command=(*interpreter, name, *arguments),
            script=Script(self.dialect, self.source.text, name=name, **self.script),
            origin=Origin(self.dialect, self.source.path, written),
            env=self.spec.pop("env", None) or None,
            inherit_env=("*",) if "*" in inherited else tuple(inherited),
            **self.spec,
        )
        return Reading(self.dialect, [spec], self._warnings)
