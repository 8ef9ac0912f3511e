"""A search space, read from NNI's notation."""

import math
from collections.abc import Callable, Mapping, Sequence
from difflib import get_close_matches
from functools import cached_property
from typing import Any

import msgspec

from jobledger.domain.errors import BadInput
from jobledger.domain.experiment.ranges import ARGUMENTS, Range

TYPES = ("choice", *ARGUMENTS)
NAME = "_name"
_DEEPEST = 30
_EXAMPLE = '{"_type": "choice", "_value": [1, 2]}'

#: Parameters, as a trial gets them.
Point = dict[str, Any]
#: The keys and indices that lead to a part of the notation.
Place = tuple[str | int, ...]

#: Equal for equal JSON. Unlike in Python, 1, 1.0 and true differ.
identity: Callable[[object], bytes] = msgspec.json.Encoder(order="sorted").encode


class BadSpace(BadInput):
    """Its place lets a reader name the line."""

    def __init__(self, message: str, place: Place = ()) -> None:
        super().__init__(message)
        self.place = place


class Choice:
    """An option is plain JSON, or a `Space` with parameters of its own."""

    def __init__(self, listed: Sequence[Any]) -> None:
        self.options: list[Any] = []
        #: An index into `options` for each that was listed: one listed twice is twice as likely.
        self.listed: list[int] = []
        self._indices: dict[bytes, int] = {}
        for option in listed:
            key = identity({NAME: option.name} if isinstance(option, Space) else option)
            self.listed.append(self._indices.setdefault(key, len(self.options)))
            if self.listed[-1] == len(self.options):
                self.options.append(option)

    def index_of(self, value: object) -> int | None:
        is_nested = isinstance(value, dict) and NAME in value
        return self._indices.get(identity({NAME: value[NAME]} if is_nested else value))  # type: ignore[index]

    @cached_property
    def _sizes(self) -> list[int | None]:
        return [option.size if isinstance(option, Space) else 1 for option in self.options]

    @cached_property
    def size(self) -> int | None:
        return None if None in self._sizes else sum(filter(None, self._sizes))

    @cached_property
    def is_even(self) -> bool:
        return (
            len(self.listed) == len(self.options)
            and len(set(self._sizes)) == 1
            and all(option.is_even for option in self.options if isinstance(option, Space))
        )


class Space:
    """Parameters by name. One that is an option of a choice has a name itself."""

    def __init__(self, parameters: Mapping[str, Choice | Range], name: object = None) -> None:
        self.parameters, self.name = parameters, name

    @cached_property
    def size(self) -> int | None:
        """How many points it has. None if any parameter is continuous."""
        sizes = [parameter.size for parameter in self.parameters.values()]
        return None if None in sizes else math.prod(filter(None, sizes))

    @property
    def is_even(self) -> bool:
        """Whether its points are as likely as each other."""
        return all(parameter.is_even for parameter in self.parameters.values())

    def point(self, values: Sequence[Any]) -> Point:
        """From a value for each parameter."""
        named = {} if self.name is None else {NAME: self.name}
        return named | dict(zip(self.parameters, values, strict=True))


def load(search_space: msgspec.Raw) -> Space:
    try:
        return parse(msgspec.json.decode(search_space))
    except (msgspec.DecodeError, RecursionError) as error:
        raise BadSpace(f"the search space is not JSON: {error}") from None


def parse(notation: object) -> Space:
    if not isinstance(notation, dict) or not notation:
        raise BadSpace(f'the search space needs parameters by name, such as {{"x": {_EXAMPLE}}}')
    if "_type" in notation:
        raise BadSpace(f'give the parameter a name, as in {{"x": {_EXAMPLE}}}')
    return Space({name: _parameter(it, (name,), name) for name, it in notation.items()})


def _parameter(notation: object, place: Place, label: str) -> Choice | Range:
    def bad(problem: str, *key: str | int) -> BadSpace:
        return BadSpace(f"parameter {label!r}: {problem}", (*place, *key))

    if not isinstance(notation, dict) or not {"_type", "_value"} <= notation.keys():
        raise bad(f"it needs a _type and a _value, as in {_EXAMPLE}")
    for key in sorted(notation.keys() - {"_type", "_value"}):
        raise bad(f"remove {key!r}: a parameter has only a _type and a _value", key)
    type, values = notation["_type"], notation["_value"]
    if type not in TYPES:
        near = get_close_matches(str(type).lower(), TYPES, 1)
        remedy = f"did you mean {near[0]}?" if near else f"use one of {', '.join(TYPES)}"
        raise bad(f"there is no type {type!r}: {remedy}", "_type")
    try:
        if type != "choice":
            return Range(type, *_numbers(type, values))
        if not isinstance(values, list) or not values:
            raise ValueError("a choice's _value is a list of one option or more")
        if len(place) > _DEEPEST:
            raise ValueError("choices are nested too deeply")
        options = [_option(it, (*place, "_value", i), label) for i, it in enumerate(values)]
    except BadSpace:
        raise
    except ValueError as error:
        raise bad(str(error), "_value") from None
    seen = set()
    for index, option in enumerate(options):
        if isinstance(option, Space):
            if option.name in seen:
                raise bad(f"two options have the _name {option.name!r}", "_value", index)
            seen.add(option.name)
    return Choice(options)


def _numbers(type: str, values: object) -> list[float]:
    names = ARGUMENTS[type]
    if not isinstance(values, list) or len(values) != len(names):
        raise ValueError(f"the _value of a {type} is [{', '.join(names)}]")
    numbers = []
    for name, value in zip(names, values, strict=True):
        try:
            # NNI takes "1e-7" too, which is what YAML 1.1 makes of 1e-7.
            number = math.nan if isinstance(value, bool) else float(value)
        except (TypeError, ValueError, OverflowError):
            number = math.nan
        if not math.isfinite(number):
            raise ValueError(f"{name} must be a finite number, not {value!r:.40}")
        numbers.append(value if isinstance(value, int) else number)
    return numbers


def _option(notation: object, place: Place, label: str) -> Any:
    if not isinstance(notation, dict) or NAME not in notation:
        if _holds_parameter(notation):
            raise ValueError(f"an option that has parameters of its own needs a {NAME}")
        return notation
    name = notation[NAME]
    if not isinstance(name, str | int | float):
        raise ValueError(f"an option's {NAME} is text or a number")
    parameters = {
        key: _parameter(it, (*place, key), f"{label}.{name}.{key}")
        if _holds_parameter(it)
        else Choice([it])
        for key, it in notation.items()
        if key != NAME
    }
    return Space(parameters, name)


def _holds_parameter(value: object) -> bool:
    if isinstance(value, dict):
        return "_type" in value or "_value" in value or _holds_parameter(list(value.values()))
    return isinstance(value, list) and any(map(_holds_parameter, value))
