"""A trial that a program has asked for, and runs itself."""

import warnings
from collections.abc import Mapping
from time import monotonic
from typing import TYPE_CHECKING, Any, Literal, Self, SupportsFloat

from msgspec import json

from jobledger.adapters.client.experiment_views import TrialInfo
from jobledger.domain.errors import BadInput, Refused
from jobledger.domain.trial.events import Metrics
from jobledger.domain.trial.metrics import DEFAULT, metrics_of
from jobledger.domain.trial.state import Trial
from jobledger.engine.experiments.messages import Telling

if TYPE_CHECKING:
    from jobledger.engine.experiments.port import ExperimentsPort

Metric = SupportsFloat | Mapping[str, SupportsFloat]
Ending = Literal["done", "failed", "stopped"]

#: For this many seconds after a write, reports are kept to go with a later one.
_QUIET = 0.05
_LONGEST_REASON = 2000


class AskedTrial:
    """In a `with` statement, an exception fails it. Ctrl-C leaves it open, to be taken up."""

    def __init__(self, port: "ExperimentsPort", trial: Trial, has_rule: bool) -> None:
        self._port, self._trial, self._has_rule = port, trial, has_rule
        self._unsent: list[Metrics] = []
        self._written_at = monotonic()
        self.id, self.number = trial.id, trial.number
        self.parameters: dict[str, Any] = json.decode(trial.parameters)

    def __repr__(self) -> str:
        return f"<trial {self.id} {self.parameters}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if isinstance(error, Exception) and self._is_open:
            self.fail(type(error).__name__)  # Its text may hold secrets, and the log is for all.
        else:
            self.flush()

    @property
    def steps(self) -> int:
        """How many it has reported, with those from before it was taken up."""
        return self._trial.steps + len(self._unsent)

    @property
    def _is_open(self) -> bool:
        return self._trial.state == "active"

    def report(self, metric: Metric | None = None, /, **others: SupportsFloat) -> None:
        """Record one step.

        It is written at once, unless a report was written, or the trial was asked for, in the
        last 50 ms. Then it goes with the next write, with `should_stop` under a stopping rule, or
        with `tell`.
        """
        step = _metrics(metric, others)
        if self._trial.state in ("succeeded", "failed"):
            raise self._too_late()
        if self._is_open:
            self._unsent.append(step)
            if monotonic() - self._written_at >= _QUIET:
                self._write()

    def flush(self) -> None:
        """Write any reports that have been kept back."""
        if self._unsent:
            self._write()

    def should_stop(self) -> bool:
        """Whether the stopping rule has ended it, or a write found its experiment stopped."""
        if self._has_rule:
            self.flush()
        return not self._is_open

    def finish(self, metric: Metric | None = None, /, **others: SupportsFloat) -> TrialInfo:
        """End it with its final metric. A trial that has been stopped or cancelled stays so."""
        if self._trial.state in ("succeeded", "failed"):
            raise self._too_late()
        return self._end("done", _metrics(metric, others), None)

    def fail(self, reason: str | None = None) -> TrialInfo:
        return self._end("failed", None, reason)

    def stop(self, reason: str | None = None) -> TrialInfo:
        """Stop it early, by a rule of the program's own."""
        return self._end("stopped", None, reason)

    def _end(self, ending: Ending, final: Metrics | None, reason: str | None) -> TrialInfo:
        if self._is_open:
            self._write(final, ending, reason and _storable(reason))
        elif self._trial.state == "succeeded":
            raise self._too_late()
        # Its experiment was stopped and resumed meanwhile, so it waits to be asked for again.
        return TrialInfo.of(self._trial, "waiting" if self._trial.state == "pending" else None)

    def _write(
        self, final: Metrics | None = None, ending: Ending | None = None, reason: str | None = None
    ) -> None:
        """After an error the reports are still here, and a repeat counts them once."""
        it = self._trial
        self._trial = self._port.tell(
            Telling(it.experiment, it.number, it.steps, self._unsent, final, ending, reason)
        )
        self._unsent, self._written_at = [], monotonic()

    def _too_late(self) -> Refused:
        return Refused(f"trial {self.id} has already {self._trial.state}: ask for another")


def _metrics(metric: Metric | None, others: Mapping[str, SupportsFloat]) -> Metrics:
    if others:
        first = {} if metric is None else metric
        metric = {**(first if isinstance(first, Mapping) else {DEFAULT: first}), **others}
    if not (found := metrics_of(metric)):
        raise BadInput(f"a metric is a number or a mapping of numbers, not {metric!r:.80}")
    if len(found) < (len(metric) if isinstance(metric, Mapping) else 0):
        kept = ", ".join(found)
        warnings.warn(f"only numbers are recorded, and 100 at most: {kept:.200}", stacklevel=3)
    return found


def _storable(reason: str) -> str:
    """An exception's message may hold anything, and must not keep its trial from failing."""
    text = str(reason)[:_LONGEST_REASON].replace("\0", r"\0")
    return text.encode(errors="backslashreplace").decode()
