"""Parametric jobs: the values of each parameter, and their substitution."""

import re
from dataclasses import dataclass

from jobledger.adapters.formats.jdl.syntax import Attribute, Record, Value
from jobledger.adapters.formats.source import Source
from jobledger.domain.errors import BadInput
from jobledger.domain.resources.value import parse_count

MAX_JOBS = 100_000
#: Characters of attributes, after substitution, over all jobs.
MAX_EXPANSION = 64 << 20
_LARGEST_NUMBER = 10**100

DEFINITION = re.compile(r"parameter(s|start|step|factor)(?:\.(.+))?", re.IGNORECASE)
_REFERENCE = re.compile(r"%(?:n|s|\(([\w.-]+)\)s)")
_NUMBER = re.compile(r"[+-]?(?:\d{1,30}\.?\d{0,30}|\.\d{1,30})(?:[eE][+-]?\d{1,2})?", re.ASCII)


@dataclass(frozen=True)
class Parameters:
    count: int
    #: By name, in lower case. The one that `%s` refers to is named "".
    values: dict[str, list[Value]]

    def refers(self, attribute: Attribute) -> bool:
        return bool(_REFERENCE.search(attribute.written))

    def expansion(self, attributes: list[Attribute]) -> int:
        """How many characters these attributes come to, over all jobs."""
        sizes = {name: sum(len(_flat(v)) for v in values) for name, values in self.values.items()}
        return sum(
            len(attribute.written) * self.count
            + sum(sizes.get(name.lower(), 0) for name in _REFERENCE.findall(attribute.written))
            for attribute in attributes
        )

    def fill_text(self, text: str, index: int) -> str:
        def meaning(found: re.Match[str]) -> str:
            if found[0] == "%n":
                return str(index).zfill(len(str(self.count - 1)))
            values = self.values.get((found[1] or "").lower())
            return _flat(values[index]) if values else found[0]

        return _REFERENCE.sub(meaning, text)

    def fill(self, value: Value, index: int, *, as_text: bool) -> Value:
        """A reference that stands alone gives a list as a list, unless `as_text`."""
        if isinstance(value, Record):
            return value
        if isinstance(value, list):
            return [self.fill(item, index, as_text=as_text) for item in value]
        found = _REFERENCE.fullmatch(value)
        if found and value != "%n" and not as_text:
            values = self.values.get((found[1] or "").lower())
            return values[index] if values else value
        return self.fill_text(value, index)


def read_parameters(source: Source, definitions: list[Attribute]) -> Parameters:
    """From `Parameters` and its relatives, of which at least one is a count or a list."""
    values: dict[str, list[Value]] = {}
    series: dict[str, dict[str, float]] = {}
    lines: dict[str, int] = {}
    count = 0
    for attribute in definitions:
        kind, _, name = attribute.name.lower().removeprefix("parameter").partition(".")
        lines[name] = attribute.line
        try:
            if kind != "s":
                series.setdefault(name, {})[kind] = _number(attribute.value)
                continue
            if isinstance(attribute.value, list):
                values[name] = attribute.value
                length = len(attribute.value)
            elif name:
                raise BadInput("this must be a list, with one value for each job")
            else:
                length = parse_count(_flat(attribute.value), "unless it is a list, it", 1)
                series.setdefault(name, {})
            if not 0 < length <= MAX_JOBS:
                raise BadInput(f"this makes {length:,} jobs, and a file may make 1 to {MAX_JOBS:,}")
            if count not in (0, length):
                raise BadInput(
                    f"this makes {length:,} jobs, but another makes {count:,}: match them"
                )
            count = length
        except BadInput as error:
            raise source.error(attribute.line, f"{attribute.name}: {error}") from None
    if not count:
        first = definitions[0]
        raise source.error(first.line, f"{first.name} needs a number of jobs: add Parameters = N;")
    if count * len(series) > 10 * MAX_JOBS:
        raise source.error(definitions[0].line, "there are too many parameters: split the file")
    for name in series.keys() - values.keys():
        try:
            values[name] = _series(count, **series[name])
        except BadInput as error:
            raise source.error(lines[name], str(error)) from None
    return Parameters(count, values)


def _series(count: int, start: float = 1, step: float = 0, factor: float = 1) -> list[Value]:
    """Each value is the one before, times the factor, plus the step."""
    value = float(start) if float in (type(step), type(factor)) else start
    values: list[Value] = []
    for _ in range(count):
        if abs(value) > _LARGEST_NUMBER:
            raise BadInput("the parameter grows past 1e100: lower ParameterFactor or Parameters")
        values.append(str(value))
        value = value * factor + step
    return values


def _number(value: Value) -> float:
    text = _flat(value)
    if not _NUMBER.fullmatch(text):
        raise BadInput(f"{text!r} is not a number: write one, such as 2 or 0.5")
    return int(text) if text.lstrip("+-").isdigit() else float(text)


def _flat(value: Value) -> str:
    if isinstance(value, Record):
        return "[" + "; ".join(attribute.written for attribute in value.attributes) + "]"
    return value if isinstance(value, str) else "{" + ",".join(map(_flat, value)) + "}"
