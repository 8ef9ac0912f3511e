"""Recording what a program says of the trials that it has asked for.

Such a trial has no job, so a telling touches one stream, and as a rule takes one round trip.
"""

from contextlib import suppress
from functools import partial, reduce

from jobledger.domain.errors import BadInput, NotFound, Refused
from jobledger.domain.event import Fact
from jobledger.domain.experiment.plan import Plan
from jobledger.domain.trial import decisions
from jobledger.domain.trial.state import Trial, evolve
from jobledger.domain.trial.stopping import Peers
from jobledger.engine.changes import command_id
from jobledger.engine.experiments.messages import Telling
from jobledger.projections import experiments
from jobledger.projections.experiments import TRIALS
from jobledger.store import locks, log
from jobledger.store.database import Conflict, Database

_MOST_REMEMBERED = 1000


class Teller:
    def __init__(self, database: Database) -> None:
        self._database = database
        #: Active trials as last written. If one has moved on, the log refuses its next version.
        self._trials: dict[str, Trial] = {}
        #: A telling reads only the goal, the metric and the rule, which never change.
        self._plans: dict[int, Plan] = {}
        self._connection: object = None

    def remember(self, trial: Trial) -> Trial:
        self._forget_if_due()
        if trial.state == "active":
            self._trials[trial.id] = trial
        return trial

    def _forget_if_due(self) -> None:
        # A new connection may lead to a standby, or a restored copy, that lacks the last writes.
        connection, count = self._database.connection(), len(self._trials) + len(self._plans)
        if connection is not self._connection or count > _MOST_REMEMBERED:
            self._trials, self._plans, self._connection = {}, {}, connection

    def tell(self, telling: Telling) -> Trial:
        database, number = self._database, telling.experiment
        self._forget_if_due()
        if (plan := self._plans.get(number)) is None:
            plan = self._plans[number] = experiments.standing(database, number)[0].plan
        write = partial(self._write, telling, plan)
        known = self._trials.pop(f"{number}.{telling.number}", None)
        # Only a telling that is sure to write would find out that the trial has moved on.
        if known and known.steps == telling.first_step and (telling.steps or telling.ending):
            with suppress(Conflict):
                return self.remember(locks.patiently(database, partial(write, known)))
        return self.remember(locks.patiently(database, partial(write, None)))

    def _write(self, telling: Telling, plan: Plan, known: Trial | None) -> Trial:
        database = self._database
        with locks.deciding(database, at_once=False):
            trial = known or self._load(f"{telling.experiment}.{telling.number}")
            peers = partial(experiments.checkpoints, database, trial)
            if facts := _decide(trial, plan, telling, peers, database.now()):
                batch, cause = log.Batch(), command_id("trial")
                for fact in facts:
                    fact.caused_by = cause
                batch.extend(trial.stream, trial.version, facts)
                trial = reduce(evolve, facts, trial)
                TRIALS.append(database, batch, [trial])
            return trial

    def _load(self, id: str) -> Trial:
        for trial in TRIALS.load(self._database, [id]):
            return trial
        raise NotFound(f"there is no trial {id}")


def _decide(trial: Trial, plan: Plan, telling: Telling, peers: Peers, now: int) -> list[Fact]:
    if trial.job is not None:
        raise Refused(f"trial {trial.id} is run by job {trial.job}, which alone reports")
    if trial.state != "active":
        return []
    if not 0 <= telling.first_step <= trial.steps:
        raise BadInput(f"trial {trial.id} has {trial.steps} steps, not {telling.first_step}")
    steps = telling.steps[trial.steps - telling.first_step :]
    facts, verdict = decisions.report(trial, plan, None, steps, telling.final, peers, now)
    if telling.ending is None:
        return facts + (decisions.stop_early(trial, verdict, now) if verdict else [])
    if telling.ending == "done":
        return facts + decisions.conclude(reduce(evolve, facts, trial), plan, None, now)
    end = decisions.fail if telling.ending == "failed" else decisions.stop_early
    return facts + end(trial, telling.reason or "the program that asked for it said so", now)
