"""What `--wait` shows on stderr: a live picture on a terminal, and lines in a pipe."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from jobledger.adapters.client.experiment import Experiment, OnProgress
from jobledger.adapters.client.experiment_views import ExperimentInfo
from jobledger.adapters.commands import experiment_view, terminal

if TYPE_CHECKING:
    from rich.live import Live

#: Seconds between lines that only count, and before a wait is worth explaining.
_PAUSE, _PATIENCE = 10.0, 3.0
_MOST_FAILURES = 3
#: Waiting for these is the usual course of things.
_USUAL = ("busy", "queued", "reserved")


@contextmanager
def shown(experiment: Experiment) -> Iterator[OnProgress]:
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.live import Live

        console = Console(stderr=True)
        if not console.is_dumb_terminal:
            with Live(
                console=console, auto_refresh=False, transient=True, redirect_stdout=False
            ) as live:
                yield _Progress(experiment, live).update
            return
    yield _Progress(experiment, None).update


class _Progress:
    def __init__(self, experiment: Experiment, live: "Live | None") -> None:
        self._experiment, self._live = experiment, live
        self._counts: dict[str, int] | None = None
        self._best: str | None = None
        self._failures: set[str] = set()
        self._obstacles: set[str] = set()
        self._moved_at = self._counted_at = time.monotonic()
        self._counted = ""

    def update(self, it: ExperimentInfo) -> None:
        now, before = time.monotonic(), self._counts
        if it.trials != before:
            self._counts, self._moved_at = it.trials, now
        if it.trials.get("failed", 0) > (before or {}).get("failed", 0):
            self._tell_failures()
        is_stuck = now - self._moved_at > _PATIENCE
        obstacles = [each for each in it.reasons if is_stuck and each.code not in _USUAL]
        if self._live is not None:
            return self._draw(self._live, it, [each.message for each in obstacles])
        if it.best and it.best.id != self._best:
            self._best = it.best.id
            terminal.warn(f"best so far: {experiment_view.result(it.best)}")
        counted = experiment_view.progress(it)
        if now - self._counted_at >= _PAUSE and counted != self._counted:
            self._counted, self._counted_at = counted, now
            terminal.warn(f"trials: {counted}, after {experiment_view.time_spent(it)}")
        for each in obstacles:
            if each.code not in self._obstacles:
                self._obstacles.add(each.code)
                terminal.warn(each.message)

    def _tell_failures(self) -> None:
        for trial in self._experiment.trials("failed") if self._has_room() else ():
            if trial.id not in self._failures and self._has_room():
                self._failures.add(trial.id)
                line = terminal.printable(f"trial {trial.id} failed: {trial.reason}")
                if self._live is None:
                    terminal.warn(line)
                else:
                    self._live.console.out(line, highlight=False)

    def _has_room(self) -> bool:
        return len(self._failures) < _MOST_FAILURES

    def _draw(self, live: "Live", it: ExperimentInfo, obstacles: list[str]) -> None:
        from rich.text import Text

        width, height = live.console.size
        name = f" ({it.name})" if it.name else ""
        lines = [
            (
                f"Experiment {it.id}{name}, {experiment_view.time_spent(it)}. Ctrl-C stops it.",
                "bold",
            ),
            (f"trials  {experiment_view.progress(it)}", ""),
            (f"best    {experiment_view.result(it.best) if it.best else 'none yet'}", ""),
            *((f"waits   {message}", "yellow") for message in obstacles),
        ]
        if (room := min(height - len(lines) - 4, 9)) >= 3:
            lines += [(line, "cyan") for line in experiment_view.best_so_far(it, width - 1, room)]
        texts = (Text(terminal.printable(line), style) for line, style in lines)
        live.update(Text("\n", no_wrap=True, overflow="ellipsis").join(texts), refresh=True)
