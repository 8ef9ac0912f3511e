"""What every part of the Python API stands on: the port, and reading what users type."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Self, Unpack

from msgspec import Struct

from jobledger.adapters.client.filters import Filters, job_filter
from jobledger.adapters.client.times import Time, parse_time
from jobledger.domain.errors import BadInput, Refused
from jobledger.domain.event import PRESENT, Cut
from jobledger.domain.job.filter import JobFilter
from jobledger.domain.job.ids import parse_id

if TYPE_CHECKING:
    from jobledger.engine.port import Port

Id = str | int

_NUMBER = "([0-9]{1,18})"


def experiment_number(id: Id) -> int:
    if not re.fullmatch(_NUMBER, str(id).strip()):
        raise BadInput(f"{id!r} is not an experiment's id: see `jobledger experiment list`")
    return int(id)


def pipeline_number(id: Id) -> int:
    if not re.fullmatch(_NUMBER, str(id).strip()):
        raise BadInput(f"{id!r} is not a pipeline's id: see `jobledger pipeline list`")
    return int(id)


def trial_numbers(id: Id) -> tuple[int, int] | None:
    """The experiment and the number in a trial's id, `3.17`. None for anything else."""
    # As a float, 3.10 would be trial 1.
    found = re.fullmatch(rf"{_NUMBER}\.{_NUMBER}", id.strip()) if isinstance(id, str) else None
    return (int(found[1]), int(found[2])) if found else None


class Connection:
    def __init__(
        self, port: "Port", home: str, access: Callable[[], dict[str, str]] = dict
    ) -> None:
        """`access` gives the variables with which another process would reach this ledger."""
        self.port = port
        self._home, self._access = home, access

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.port.close()

    def resolve(self, id: Id) -> str:
        """A job's id, from that, a scheduler's (`SITE:4711`) or a trial's (`3.17`)."""
        if isinstance(id, Struct | list | tuple):
            remedy = "give its `id`" if isinstance(id, Struct) else "unpack it with *"
            raise BadInput(f"a {type(id).__name__} is not a job id: {remedy}")
        if numbers := trial_numbers(id):
            trial = self.port.experiments.trial(*numbers, PRESENT).trial
            if trial.job is None:
                raise Refused(
                    f"trial {trial.id} has no job, since a program asked for it: see "
                    f"`jobledger experiment trials {trial.id}`"
                )
            return trial.job
        site, is_native, native_id = str(id).strip().partition(":")
        return self.port.resolve(site, native_id) if is_native else parse_id(id)

    def filter(self, **filters: Unpack[Filters]) -> JobFilter:
        return job_filter(filters, self.port.now)

    def cut(
        self, as_of: Time | None = None, known_at: Time | None = None, position: int | None = None
    ) -> Cut:
        return Cut(self._time(as_of), self._time(known_at), position)

    def _time(self, value: Time | None) -> int | None:
        return None if value is None else parse_time(value, self.port.now)
