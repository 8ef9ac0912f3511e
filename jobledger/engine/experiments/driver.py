"""Keeping experiments supplied with trials. Any number of processes may do it at once.

A tuner can be slow, so it proposes outside the lock. The proposal counts only if nobody else
has used its number meanwhile.
"""

import logging
import time
from collections.abc import Iterable, Sequence
from functools import partial

from msgspec import Raw
from msgspec.structs import replace

from jobledger.domain.errors import JobledgerError, Refused, Unreachable
from jobledger.domain.event import Fact
from jobledger.domain.experiment import decisions
from jobledger.domain.experiment.decisions import Progress
from jobledger.domain.experiment.state import Experiment
from jobledger.domain.job import decisions as job_decisions
from jobledger.domain.job.events import TrialOf
from jobledger.domain.job.spec import Spec
from jobledger.domain.job.state import FAILED, HELD
from jobledger.domain.quantities import SECOND
from jobledger.domain.trial import decisions as trial_decisions
from jobledger.domain.trial.events import TrialProposed
from jobledger.domain.trial.state import Trial, begin
from jobledger.engine import consequences, stories
from jobledger.engine.changes import Changes, command_id, decide
from jobledger.engine.experiments import trials, tuners
from jobledger.engine.messages import LocalFiles, Submission
from jobledger.engine.submit import Submitter
from jobledger.projections import experiments
from jobledger.projections.experiments import TRIALS
from jobledger.store import environments
from jobledger.store.database import Database

#: Seconds that one step may spend in a tuner. A worker's heartbeat waits meanwhile.
_PATIENCE = 0.5
_MOST_REMEMBERED = 16

logger = logging.getLogger("jobledger.worker")


def environment_key(experiment: int) -> int:
    """Jobs' private variables are kept by their numbers, and experiments' by the negatives."""
    return -experiment


def job_of(experiment: Experiment, number: int, parameters: Raw) -> Spec:
    spec, plan = experiment.plan.trial, experiment.plan
    assert spec is not None
    labels = (spec.labels or {}) | {"experiment": str(experiment.number), "trial": str(number)}
    name = f"{spec.name or plan.name or f'experiment-{experiment.number}'}.{number}"
    spec = replace(spec, name=name, labels=labels)
    if spec.function is None:
        return spec
    fixed, tuned = (bytes(each).strip()[1:-1].strip() for each in (spec.kwargs, parameters))
    return replace(spec, kwargs=Raw(b"{%b}" % b",".join(filter(None, (fixed, tuned)))))


class _Search:
    """An experiment's tuner, and the trials that it has been shown."""

    def __init__(self, database: Database, experiment: Experiment) -> None:
        self._database, self.experiment = database, experiment
        self._tuner = tuners.make(experiment)
        self._history: dict[int, Trial] = {}
        self._read_at = 0

    def propose(self, first: int, count: int) -> tuple[list[Raw], bool]:
        """Up to `count` sets of parameters, and whether the search space has run out."""
        history = self._read_history(first) if self._tuner.needs_history else []
        found: list[Raw] = []
        deadline = time.monotonic() + _PATIENCE
        for number in range(first, first + count):
            if (parameters := self._tuner.propose(number, history)) is None:
                return found, True
            found.append(parameters)
            if self._tuner.needs_history:
                fact = Fact(0, TrialProposed(parameters))
                history.append(begin(self.experiment.number, number, fact))
            if time.monotonic() > deadline:
                break
        return found, False

    def _read_history(self, count: int) -> list[Trial]:
        # An event's time is taken before its commit, so the reading overlaps the last one.
        since, self._read_at = self._read_at - 10 * SECOND, self._database.now()
        changed = experiments.changed(self._database, self.experiment.number, since)
        self._history |= {trial.number: trial for trial in changed}
        if any(number not in self._history for number in range(count)):
            whole = experiments.changed(self._database, self.experiment.number, 0)
            self._history = {trial.number: trial for trial in whole}
        return [self._history[number] for number in range(count)]


class Driver:
    def __init__(self, database: Database, submitter: Submitter) -> None:
        self._database, self._submitter = database, submitter
        self._searches: dict[int, _Search] = {}
        self._complaints: dict[int, str] = {}

    def drive(self, numbers: Iterable[int]) -> bool:
        """A step for each experiment. True if any gave workers more to do."""
        has_moved = False
        for number in numbers:
            try:
                has_moved |= bool(self.step(number, None))
            except Unreachable:
                raise
            except JobledgerError as error:
                if self._complaints.get(number) != str(error):
                    logger.warning("experiment %s gets no new trials here: %s", number, error)
                self._complaints[number] = str(error)
        return has_moved

    def step(self, number: int, asked: int | None) -> list[Trial]:
        """Begin the trials that there is room for, or `asked` for a program, and give them."""
        while True:
            experiment, progress = experiments.standing(self._database, number)
            now, most = self._database.now(), decisions.room(experiment, progress)
            if experiment.plan.trial is None:
                most = min(most, asked or 0)
            elif asked:
                raise Refused(f"experiment {number} runs its trials as jobs, and hands out none")
            wanted = min(
                decisions.wanted(experiment, progress, now), max(most - progress.pending, 0)
            )
            proposals, is_exhausted = self._propose(experiment, progress.proposed, wanted)
            is_over = decisions.finish(experiment, progress, is_exhausted, now)
            if not (proposals or is_over or (progress.pending and most)):
                return []
            commit = partial(self._commit, experiment, progress, most, proposals, is_exhausted)
            begun = decide(self._database, command_id("experiment"), commit)
            if begun is not None:
                return begun

    def _propose(self, experiment: Experiment, first: int, count: int) -> tuple[list[Raw], bool]:
        if not count:
            return [], False
        search = self._searches.get(experiment.number)
        if search is None or search.experiment.version != experiment.version:
            if len(self._searches) >= _MOST_REMEMBERED:
                self._searches.clear()
            search = self._searches[experiment.number] = _Search(self._database, experiment)
        return search.propose(first, count)

    def _commit(
        self,
        seen: Experiment,
        before: Progress,
        most: int,
        proposals: list[Raw],
        is_exhausted: bool,
        changes: Changes,
    ) -> list[Trial] | None:
        """None if the experiment has moved on since the proposals were made."""
        experiment, progress = experiments.standing(self._database, seen.number)
        if (experiment.version, progress.proposed) != (seen.version, before.proposed):
            return None
        room = min(most, decisions.room(experiment, progress))
        begun = self._release(changes, experiment, room) if progress.pending else []
        count = min(decisions.wanted(experiment, progress, changes.now), room - len(begun))
        if chosen := proposals[:count]:
            return begun + self._begin(changes, experiment, progress.proposed, chosen)
        if facts := decisions.finish(experiment, progress, is_exhausted, changes.now):
            trials.record_experiment(changes, experiment, facts)
            environments.drop(self._database, [environment_key(experiment.number)])
        return begun

    def _release(self, changes: Changes, experiment: Experiment, room: int) -> list[Trial]:
        waiting = experiments.open_trials(self._database, experiment.number)
        chosen = [trial for trial in waiting if trial.state == "pending"][:room]
        changes.load(trial.job for trial in chosen if trial.job)
        for trial in chosen:
            if trial.job and (job := changes.jobs[trial.job]).state is HELD:
                changes.record(job, job_decisions.release(job, "its turn has come", changes.now))
        return [trials.record(changes, t, trial_decisions.release(t, changes.now)) for t in chosen]

    def _begin(
        self, changes: Changes, experiment: Experiment, first: int, proposals: Sequence[Raw]
    ) -> list[Trial]:
        of = [TrialOf(experiment.number, n, each) for n, each in enumerate(proposals, first)]
        ids: Sequence[str | None] = [None] * len(of)
        if experiment.plan.trial is not None:
            ids = self._submit(changes, experiment, of)
        begun = []
        for each, job in zip(of, ids, strict=False):
            fact = Fact(changes.now, TrialProposed(each.parameters, job))
            begun.append(trial := begin(experiment.number, each.number, fact))
            changes.begin_document(TRIALS, trial, fact, wake=False)
        consequences.settle(changes)
        return begun

    def _submit(self, changes: Changes, experiment: Experiment, of: list[TrialOf]) -> list[str]:
        """As many as `max_queued` lets in. Jobs that fail sanity stop the experiment."""
        database, key = self._database, environment_key(experiment.number)
        submission = Submission(
            [job_of(experiment, each.number, each.parameters) for each in of],
            stories.context(database, experiment.context),
            dict.fromkeys(range(len(of)), LocalFiles(experiment.sandbox)),
            environments.get(database, [key]).get(key, {}),
        )
        marks = [{"trial": each, "step": experiment.step} for each in of]
        jobs = self._submitter.submit_for(changes, submission, experiment.context, marks)
        if failed := [job for job in jobs if job.state is FAILED]:
            changes.ended |= {job.id: job for job in failed}
            reason = f"job {failed[0].id} failed its sanity checks: {failed[0].message}"
            trials.record_experiment(
                changes, experiment, decisions.stop(experiment, reason, changes.now)
            )
        return [job.id for job in jobs]
