"""One experiment: looking at it, steering it, working on it, and asking it for trials."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import timedelta
from typing import Any, SupportsFloat, TypedDict, Unpack, overload

from jobledger.adapters.client import context, supervising
from jobledger.adapters.client.asked_trial import AskedTrial, Metric
from jobledger.adapters.client.experiment_views import STATES, CurveInfo, ExperimentInfo, TrialInfo
from jobledger.adapters.client.running import Running
from jobledger.adapters.client.times import Past
from jobledger.domain.errors import BadInput, JobledgerError, Refused
from jobledger.domain.event import PRESENT
from jobledger.domain.experiment.plan import CHANGEABLE, Plan
from jobledger.domain.experiment.state import Experiment as Stored
from jobledger.domain.trial.state import Trial
from jobledger.engine.experiments.messages import Steering
from jobledger.engine.messages import CHUNK

OnProgress = Callable[[ExperimentInfo], None]


class Limits(TypedDict, total=False):
    """What can change while an experiment runs. None lifts a limit."""

    concurrency: int | None
    max_trials: int | None
    max_duration: str | float | timedelta | None
    target: float | None
    #: In NNI's notation, or the path of a file that holds it.
    search_space: Any


class Experiment:
    """Made by `Ledger.start_experiment` and `Ledger.experiment`, and uses that connection."""

    def __init__(self, ledger: Running, stored: Stored) -> None:
        self._ledger, self._port = ledger, ledger.port.experiments
        self._number, self._trial = stored.number, stored.plan.trial
        self._has_rule = stored.plan.early_stop is not None
        self.id = str(stored.number)

    def __repr__(self) -> str:
        return f"<experiment {self.id}>"

    def show(self, **past: Unpack[Past]) -> ExperimentInfo:
        return ExperimentInfo.of(self._port.overview(self._number, self._ledger.cut(**past)))

    overview = show

    def trials(self, state: str | Sequence[str] = (), **past: Unpack[Past]) -> list[TrialInfo]:
        """In the order of their numbers."""
        states = {each.lower() for each in ([state] if isinstance(state, str) else state)}
        for unknown in states.difference(STATES):
            raise BadInput(f"{unknown!r} is not a trial's state: choose from {', '.join(STATES)}")
        cut, found, after = self._ledger.cut(**past), [], -1
        while page := self._port.trials(self._number, after, cut):
            found += [TrialInfo.of(s.trial, s.state) for s in page if s.state in (states or STATES)]
            after = page[-1].trial.number
        return found

    def trial(self, number: int, **past: Unpack[Past]) -> TrialInfo:
        shown = self._port.trial(self._number, _whole(number), self._ledger.cut(**past))
        return TrialInfo.of(shown.trial, shown.state)

    def curve(self, number: int, **past: Unpack[Past]) -> CurveInfo:
        cut = self._ledger.cut(**past)
        return CurveInfo.of(self._port.curve(self._number, _whole(number), cut))

    @overload
    def best(self, **past: Unpack[Past]) -> TrialInfo | None: ...
    @overload
    def best(self, top: int, **past: Unpack[Past]) -> list[TrialInfo]: ...
    def best(self, top: int | None = None, **past: Unpack[Past]) -> Any:
        """The best trial, or None. With `top`, a list of that many. Of equals, the first wins."""
        if top is not None and not 1 <= top <= CHUNK:
            raise BadInput(f"top must be from 1 to {CHUNK:,}; for more, sort all the trials")
        found = self._port.best(self._number, top or 1, self._ledger.cut(**past))
        ranked = [TrialInfo.of(trial) for trial in found]
        return ranked if top else next(iter(ranked), None)

    def stop(self, *, reason: str | None = None) -> ExperimentInfo:
        """Cancel its open trials, and propose no more until it is resumed."""
        self._port.steer(Steering(self._number, context.identity()[0], "stop", reason=reason))
        return self.show()

    def resume(
        self, *, rerun_failed: bool = False, reason: str | None = None, **limits: Unpack[Limits]
    ) -> ExperimentInfo:
        """Go on, first with the trials that a stop cut short. They keep their numbers."""
        inherits = self._trial and self._trial.inherit_env
        self._port.steer(
            Steering(
                self._number, context.identity()[0], "resume", tuple(limits), self._plan(limits),
                reason, rerun_failed, context.environment() if inherits else {},
            )
        )  # fmt: skip
        return self.show()

    def change(self, *, reason: str | None = None, **limits: Unpack[Limits]) -> ExperimentInfo:
        """Trials that have begun go on as they are."""
        user, plan = context.identity()[0], self._plan(limits)
        self._port.steer(Steering(self._number, user, None, tuple(limits), plan, reason))
        return self.show()

    def _plan(self, limits: Limits) -> Plan:
        for name in limits.keys() - set(CHANGEABLE):
            raise BadInput(
                f"an experiment's {name} cannot change: only {', '.join(CHANGEABLE)} can"
            )
        if not limits:
            return Plan()
        from jobledger.adapters.client.launching import amended

        return amended(self._port.get(self._number).plan, limits)

    def wait(
        self, *, timeout: float | None = None, on_progress: OnProgress | None = None
    ) -> ExperimentInfo:
        """Until it has finished or is stopped. Raises `TimeoutError` after `timeout` seconds."""
        return self._wait(timeout, on_progress, [])

    def _wait(
        self, timeout: float | None, on_progress: OnProgress | None, errors: list[BaseException]
    ) -> ExperimentInfo:
        def has_ended() -> bool:
            return self._port.get(self._number).state != "running"

        look = (lambda: on_progress(self.show())) if on_progress else None
        supervising.wait(f"experiment {self.id}", has_ended, look, timeout, errors)
        return self.show()

    def site_to_work_at(self, site: str | None = None, slots: int | None = None) -> str:
        """Where `work` would run the trials. Refused if they could never fit."""
        from jobledger.adapters.client.fitting import site_for

        if self._trial is None:
            raise Refused(f"experiment {self.id} has no jobs to run: a program asks for its trials")
        return site_for(self._ledger.port, self._trial, "a trial", site, slots)

    def work(
        self,
        *,
        site: str | None = None,
        slots: int | None = None,
        on_progress: OnProgress | None = None,
    ) -> ExperimentInfo:
        """Run its trials, and no other jobs, until it ends. Ctrl-C or an error stops it."""
        site = self.site_to_work_at(site, slots)
        worker = self._ledger.worker(site=site, slots=slots, grace=0, experiment=self._number)

        def look(now: ExperimentInfo) -> None:
            if any(reason.code == "never" for reason in now.reasons):
                raise Refused("; ".join(reason.message for reason in now.reasons))
            if on_progress:
                on_progress(now)

        with supervising.working(worker) as errors:
            try:
                return self._wait(None, look, errors)
            except BaseException as error:
                self.stop_for(error)
                raise

    def stop_for(self, error: BaseException) -> None:
        """Stop it because whoever worked on it cannot go on, and say so on the error."""
        why = "was interrupted" if isinstance(error, KeyboardInterrupt) else "ended early"
        with suppress(JobledgerError):  # It may have finished, or be out of reach.
            if self._port.get(self._number).state == "running":
                self.stop(reason=f"the program that ran it {why}")
                resume = f"jobledger experiment resume {self.id} --wait"
                error.add_note(f"(Experiment {self.id} is stopped. To go on: {resume})")

    def ask(self) -> AskedTrial | None:
        """The next trial. None once it has had enough, or is stopped."""
        trial = self._port.ask(self._number)
        return None if trial is None else self._asked(trial)

    def __iter__(self) -> Iterator[AskedTrial]:
        return iter(self.ask, None)

    def take_up(self, number: int) -> AskedTrial:
        """A trial that was asked for and never told of, as after a crash."""
        shown = self._port.trial(self._number, _whole(number), PRESENT)
        if (trial := shown.trial).job is not None:
            raise Refused(f"trial {trial.id} is run by job {trial.job}, which alone reports")
        if shown.state != "running":
            raise Refused(f"trial {trial.id} is not running, but {shown.state}: ask for another")
        return self._asked(trial)

    def tell(
        self, trial: AskedTrial | int, metric: Metric | None = None, /, **others: SupportsFloat
    ) -> TrialInfo:
        """End a trial, or the trial of that number, with its final metric."""
        asked = trial if isinstance(trial, AskedTrial) else self.take_up(trial)
        if asked.id != f"{self.id}.{asked.number}":
            raise BadInput(f"trial {asked.id} is not of experiment {self.id}")
        return asked.finish(metric, **others)

    def _asked(self, trial: Trial) -> AskedTrial:
        return AskedTrial(self._port, trial, self._has_rule)


def _whole(number: int) -> int:
    if not hasattr(number, "__index__") or not 0 <= number < 10**18:
        raise BadInput(f"{number!r} is not a trial's number: they count from 0")
    return int(number)
