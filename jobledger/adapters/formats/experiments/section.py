"""A part of an experiment file that knows its line, and which of its keys have been read."""

import json
import os
import re
from collections.abc import Callable, Iterator
from difflib import get_close_matches
from typing import Any, NamedTuple, TypeVar

from jobledger.adapters.formats import json_tree, yaml_tree
from jobledger.adapters.formats.placeholders import find_placeholder
from jobledger.adapters.formats.source import Source
from jobledger.domain.errors import BadInput
from jobledger.domain.experiment.space import Place
from jobledger.domain.pipeline.definition import MOST_STEPS

T = TypeVar("T")

#: The keys that hold JSON data. Everywhere else, a scalar is text.
_TYPED = ("_value", "args", "kwargs")


class Start(NamedTuple):
    """What `experiment start` says beside the file."""

    site: str | None = None
    tuner: str | None = None
    #: The site is not on this file system.
    ships_code: bool = False


class File:
    #: False for what came in a request, which has no directory and no variables of its own.
    is_on_disk = True

    def __init__(self, source: Source, start: Start | None = None) -> None:
        self.source, self.is_starting, self.start = source, start is not None, start or Start()
        self.warnings: list[str] = []

    def resolve(self, path: str) -> str:
        return os.path.join(os.path.dirname(self.source.path), os.path.expanduser(path))


def document_of(source: Source) -> Any:
    try:
        return json_tree.load(source)
    except json_tree.NotJson:
        # As YAML, JSON may have trailing commas and comments, and an error has a line.
        first, *others = yaml_tree.load(source, _TYPED) or [None]
    for number, other in enumerate(others, 1):
        if other is not None:
            line = yaml_tree.line_of(source, (number,))
            raise source.error(line, "a second document: give each experiment a file of its own")
    return first


def folded(key: str) -> str:
    """NNI takes `trialCommand`, `trial_command` and `TRIALCOMMAND` alike."""
    return key.lower().replace("_", "")


class Section:
    """It is false if the file leaves it out or blank."""

    def __init__(self, file: File, place: Place, value: Any) -> None:
        self.file, self.place, self.value = file, place, value
        self._asked: dict[str, str] = {}

    def __bool__(self) -> bool:
        return self.value is not None

    def line(self, *inside: str | int) -> int | None:
        return yaml_tree.line_of(self.file.source, (0, *self.place, *inside))

    def _named(self, message: str) -> str:
        return f"{'.'.join(map(str, self.place))}: {message}" if self.place else message

    def error(self, message: str) -> BadInput:
        return self.file.source.error(self.line(), self._named(message))

    def warn(self, message: str) -> None:
        self.file.warnings.append(self.file.source.at(self.line(), self._named(message)))

    def obstacle(self, message: str) -> None:
        """The file can be understood, but not started as it is."""
        if self.file.is_starting:
            raise self.error(message)
        self.warn(message)

    def get(self, *names: str) -> "Section":
        """By whichever of its names it has."""
        self._asked |= {folded(name): name for name in names}
        wanted = set(map(folded, names))
        keys = [key for key in self._mapping() if folded(key) in wanted]
        if len(keys) > 1:
            raise self._child(keys[1]).error(f"it is given twice, also as {keys[0]}: remove one")
        return self._child(keys[0] if keys else names[0])

    def need(self, *names: str) -> "Section":
        if not (found := self.get(*names)):
            raise found.error("it is missing, and has no default")
        return found

    def each(self) -> list["Section"]:
        """A list's items. Anything else is a list of one."""
        if not isinstance(self.value, list):
            return [self] if self else []
        items = enumerate(self.counted())
        return [Section(self.file, (*self.place, i), item) for i, item in items]

    def counted(self) -> Any:
        """Its value, unless that has more entries than a pipeline may have steps."""
        if isinstance(self.value, list | dict) and len(self.value) > MOST_STEPS:
            raise self.error(f"it may have {MOST_STEPS:,} entries at most: split it")
        return self.value

    def rest(self) -> Iterator[tuple[str, "Section"]]:
        """The keys that nothing has asked for."""
        return (
            (key, self._child(key)) for key in self._mapping() if folded(key) not in self._asked
        )

    def leave_rest(self, reason: str) -> None:
        """Only names are repeated: a value may be a password."""
        if names := [key for key, child in self.rest() if child]:
            self.warn(f"{', '.join(names)}: not used, as {reason}")

    def refuse_rest(self) -> None:
        for key, child in self.rest():
            near = get_close_matches(folded(key), self._asked, 1)
            remedy = f"did you mean {self._asked[near[0]]}?" if near else "remove it"
            child.obstacle(f"there is no such field: {remedy}")

    @property
    def placeholder(self) -> str | None:
        """To YAML, `{your_server}` is a mapping."""
        if isinstance(self.value, dict) and list(self.value.values()) == [None]:
            return f"{{{next(iter(self.value))}}}"
        if not isinstance(self.value, str):
            return None
        return self.value if self.value.startswith("${") else find_placeholder(self.value)

    def text(self) -> str | None:
        if isinstance(self.value, dict | list):
            if self.placeholder:
                raise self.error(f"{self.placeholder} is a template's placeholder: fill it in")
            raise self.error("write a single value, in quotes if it has brackets or a colon")
        if "\0" in str(self.value):
            raise self.error("remove the NUL character")
        return (
            self.value if self.value is None or type(self.value) is str else json.dumps(self.value)
        )

    def parsed(self, parse: Callable[[str], T]) -> T | None:
        text = self.text()
        try:
            return None if text is None else parse(text.strip())
        except BadInput as error:
            raise self.error(str(error)) from None

    def whole(self, least: int = 0, most: int = 10**9) -> int | None:
        def parse(text: str) -> int:
            if not re.fullmatch(r"\+?[0-9]{1,20}", text) or not least <= int(text) <= most:
                raise BadInput(f"write a whole number from {least} to {most:,}, not {text[:40]!r}")
            return int(text)

        return self.parsed(parse)

    def one_of(self, *words: str) -> str | None:
        def parse(text: str) -> str:
            for word in words:
                if folded(word) == folded(text):
                    return word
            raise BadInput(f"write {' or '.join(words)}, not {text[:40]!r}")

        return self.parsed(parse)

    def is_on(self) -> bool:
        return self.one_of("true", "false", "yes", "no", "on", "off") in ("true", "yes", "on")

    def _mapping(self) -> dict[str, Any]:
        if self and not isinstance(self.value, dict):
            raise self.error("write names and values under it, one on each line")
        return self.counted() or {}

    def _child(self, key: str) -> "Section":
        return Section(self.file, (*self.place, key), self._mapping().get(key))
