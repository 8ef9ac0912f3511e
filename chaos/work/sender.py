"""Sending commands as a careful user would, and writing down what was asked and what was said.

Each try has a name of its own, which it carries into the log: in its jobs' names, or as its reason.
A command with a key keeps its names from try to try, since it must be the same each time.
"""

import os
import time
from collections.abc import Callable, Sequence
from itertools import count
from pathlib import Path
from typing import Any, TypeVar

from chaos.work.journal import Journal
from jobledger import JobSpec, Ledger, Unreachable

T = TypeVar("T")


class Sender:
    def __init__(self, ledger: Ledger, journal: Journal, name: str) -> None:
        self.ledger, self._journal = ledger, journal
        life = os.urandom(3).hex()
        self._names = (f"{name}.{life}.{n}" for n in count())

    def submit(self, specs: Sequence[JobSpec], key: str | None = None) -> list[str]:
        """With no key, what is in doubt cannot be repeated, so other jobs go in its place."""

        def send(name: str, tell: Callable[..., None]) -> list[str]:
            named = [_named(spec, f"{key or name}-{n}") for n, spec in enumerate(specs)]
            tell(names=[spec.name for spec in named], key=key)
            if len(named) == 1:
                return [self.ledger.submit(named[0], key=key).id]
            return [receipt.id for receipt in self.ledger.submit_many(named, key=key)]

        return self.persist("submit", send)

    def control(self, action: str, ids: Sequence[str]) -> None:
        def send(name: str, tell: Callable[..., None]) -> list[str]:
            tell()
            changes = getattr(self.ledger, action)(*ids, reason=name)
            return [change.id for change in changes if change.changed]

        self.persist(action, send)

    def persist(self, command: str, send: Callable[[str, Callable[..., None]], T]) -> T:
        """`send` gets the try's name, and must `tell` what it asks before it asks."""
        while True:
            name = next(self._names)

            def tell(name: str = name, **asked: Any) -> None:
                self._journal.write(sent=name, command=command, **asked)

            try:
                answer = send(name, tell)
            except Unreachable:
                time.sleep(0.1)
            else:
                self._journal.write(answered=name, answer=answer)
                return answer


def _named(spec: JobSpec, name: str) -> JobSpec:
    """A job is told its name, for its marks. Its input has that name, so no other shares it."""
    if spec.function:
        return spec.model_copy(update={"name": name, "args": [name, *spec.args[1:]]})
    command = tuple(name if word == "NAME" else word for word in spec.command)
    inputs = (name,) if spec.inputs else ()
    for path in inputs:
        Path(path).write_text("carried\n")
    return spec.model_copy(update={"name": name, "command": command, "inputs": inputs})
