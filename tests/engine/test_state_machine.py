"""Random commands and unruly reports against a real ledger, with a model that predicts each state.

The model is written from the rules in the docs, and uses neither `evolve` nor the decisions.
"""

from collections import Counter
from dataclasses import dataclass, field
from pkgutil import resolve_name

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from msgspec.structs import replace

from jobledger import Ledger
from jobledger.domain.errors import Refused
from jobledger.domain.job.events import Cause
from jobledger.domain.job.reports import End, Return, Start
from jobledger.domain.job.spec import Array, Dependency, Spec
from jobledger.engine.messages import Sync

ENDED = ("succeeded", "failed", "cancelled")
AT_A_WORKER = ("matched", "running")
INFRASTRUCTURE = ("node", "lost")
INFRASTRUCTURE_RETRIES = 1
HOUR = 3_600_000_000


@dataclass
class Entry:
    """What the model knows of a job, of an array's element or of a whole array."""

    spec: Spec
    state: str = "waiting"
    sane: bool = True
    parent: str | None = None
    elements: list = field(default_factory=list)
    attempt: int = 0
    worker: str | None = None
    started: bool = False
    waits_for: list = field(default_factory=list)
    retried: Counter = field(default_factory=Counter)
    refused: set = field(default_factory=set)


class Model:
    def __init__(self):
        self.jobs = {}
        self.numbers = 0

    def runnable(self):
        return {id: job for id, job in self.jobs.items() if not job.elements}

    def submit(self, spec):
        self.numbers += 1
        id = str(self.numbers)
        if not spec.command or (spec.never_twice and spec.retries):
            self.jobs[id] = Entry(spec, "failed", sane=False)
            return id
        state = "held" if spec.hold else "waiting"
        whole = self.jobs[id] = Entry(spec, state)
        if spec.array:
            whole.elements = [f"{id}[{n}]" for n in range(spec.array.ranges[0][1] + 1)]
            for element in whole.elements:
                self.jobs[element] = Entry(spec, state, parent=id, waits_for=list(spec.after))
        else:
            whole.waits_for = list(spec.after)
        return id

    def verdict(self, dependency):
        other = self.jobs[dependency.job]
        if dependency.kind == "after" and other.started:
            return "met"
        if other.state not in ENDED:
            return "open"
        good = {
            "after": (),
            "afterok": ("succeeded",),
            "afternotok": ("failed", "cancelled"),
            "afterany": ENDED,
        }
        return "met" if other.state in good[dependency.kind] else "never"

    def settle(self):
        """A job depends only on earlier ones, so one pass in order is enough."""
        for number in range(1, self.numbers + 1):
            whole = self.jobs[str(number)]
            members = [self.jobs[id] for id in whole.elements]
            for job in members or [whole]:
                if any(self.verdict(each) == "never" for each in job.waits_for):
                    job.state, job.waits_for = "failed", []
                job.waits_for = [each for each in job.waits_for if self.verdict(each) == "open"]
            states = {job.state for job in members}
            if members and states <= set(ENDED):
                whole.state = next(s for s in ("failed", "cancelled", "succeeded") if s in states)

    def control(self, action, id):
        whole = self.jobs[id]
        changed = [each for each in whole.elements or [id] if self.change(action, self.jobs[each])]
        if whole.elements and action in ("hold", "release"):
            self.change(action, whole)
        if changed and whole.parent and action in ("hold", "release"):
            parent, before = self.jobs[whole.parent], "waiting" if action == "hold" else "held"
            if all(self.jobs[each].state != before for each in parent.elements):
                self.change(action, parent)
        return changed

    def change(self, action, job):
        if (action, job.state) == ("hold", "waiting"):
            job.state = "held"
        elif (action, job.state) == ("release", "held"):
            job.state = "waiting"
        elif action == "cancel" and job.state not in ENDED:
            job.state, job.waits_for = "cancelled", []
        elif action == "rerun" and job.state in ("failed", "cancelled") and job.sane:
            if any(self.verdict(each) == "never" for each in job.spec.after):
                return False
            job.state, job.started, job.retried = "waiting", False, Counter()
            job.waits_for = list(job.spec.after)
            if job.parent and (parent := self.jobs[job.parent]).state in ENDED:
                parent.state, parent.started = "waiting", False
        else:
            return False
        return True

    def claimable(self):
        found = {}
        for id, job in self.runnable().items():
            if job.state == "waiting" and not job.waits_for:
                siblings = self.jobs[job.parent].elements if job.parent else []
                busy = sum(self.jobs[each].state in AT_A_WORKER for each in siblings)
                if busy < ((job.parent and job.spec.array.throttle) or 99):
                    found[id] = job
        return found

    def report(self, id, attempt, kind, cause=None, ran=False):
        job = self.jobs[id]
        is_current = attempt == job.attempt and job.state in AT_A_WORKER
        if not is_current or (kind == "returned" and job.started):
            job.refused.add((attempt, kind))
            return
        if kind == "started" or (kind == "ended" and ran):
            job.state, job.started = "running", True
            if job.parent:
                self.jobs[job.parent].state, self.jobs[job.parent].started = "running", True
            self.settle()
        if kind == "returned":
            job.state = "waiting"
        elif kind == "ended" and cause is None:
            job.state = "succeeded"
        elif kind == "ended":
            ours = cause in INFRASTRUCTURE
            budget = INFRASTRUCTURE_RETRIES if ours else job.spec.retries or 0
            if job.retried[ours] >= budget or (job.spec.never_twice and job.started):
                job.state = "failed"
            else:
                job.state, job.started = "waiting", False
                job.retried[ours] += 1


def pick(items, back):
    """Counts from the end, so that small numbers choose what is recent."""
    items = list(items)
    return items[-1 - back % len(items)]


places = st.integers(0, 12)
rarely = st.sampled_from([False, False, False, False, True])
kinds = st.sampled_from(["afterok", "after", "afternotok", "afterany"])
descriptions = st.fixed_dictionaries(
    {
        "command": st.sampled_from([("true",)] * 12 + [()]),
        "array": st.sampled_from([None, None, None, "0-1", "0-2%1", "0-3%2"]),
        "after": st.lists(st.tuples(kinds, places), max_size=2),
        "hold": rarely,
        "never_twice": rarely,
        "retries": st.sampled_from([None, None, 1, 2]),
        "priority": st.sampled_from([0, 0, 5]),
    }
)
sayings = st.tuples(
    st.sampled_from(["ended", "ended", "started", "started", "returned"]),
    st.sampled_from([None, None, "exit-code", "memory", "node"]),
    st.booleans(),
    st.sampled_from([0, 0, -5 * HOUR, 5 * HOUR]),
)


class Machine(RuleBasedStateMachine):
    def __init__(self, sql, puppet, seen):
        super().__init__()
        sql("DROP SCHEMA IF EXISTS jobledger CASCADE")
        self.ledger = Ledger.open()
        self.ledger.set_policy(
            backoff=0, infrastructure_retries=INFRASTRUCTURE_RETRIES, stall_after=3600
        )
        self.puppet, self.seen, self.model = puppet, seen, Model()
        self.workers = [puppet(self.ledger.port), puppet(self.ledger.port)]
        self.keys, self.attempts, self.last_batch, self.position = {}, [], None, 0
        self.refusals = Counter()

    def teardown(self):
        self.ledger.close()

    @initialize(jobs=st.lists(descriptions, min_size=3, max_size=5))
    def begin(self, jobs):
        plain = {"command": ("true",), "array": None, "after": []}
        for description in [plain, *jobs]:
            self.submit(description, None)
        self.claim(0, 3)

    @rule(description=descriptions, key=st.sampled_from([None, None, "a", "b"]))
    def submit(self, description, key):
        known = self.model.jobs
        after = [Dependency(kind, pick(known, back)) for kind, back in description["after"]]
        array = description["array"] and Array.parse(description["array"])
        spec = Spec(**description | {"after": tuple(after), "array": array})
        if key in self.keys:
            id, original = self.keys[key]
            assert self.ledger.submit(original, key=key).id == id
            with pytest.raises(Refused, match="use another key"):
                self.ledger.submit(replace(original, name="another"), key=key)
            return
        id = self.model.submit(spec)
        self.model.settle()
        assert self.ledger.submit(spec, key=key).id == id
        if key:
            self.keys[key] = id, spec

    @rule(action=st.sampled_from(["cancel", "hold", "release", "rerun"]), back=places)
    def control(self, action, back):
        self.command(action, pick(self.model.jobs, back))

    @rule(back=places)
    def put_a_job_back_in_the_queue(self, back):
        actions = {"held": "release", "failed": "rerun", "cancelled": "rerun"}
        if stuck := [id for id, job in self.model.jobs.items() if job.state in actions]:
            id = pick(stuck, back)
            self.command(actions[self.model.jobs[id].state], id)

    def command(self, action, id):
        changed = [change.id for change in getattr(self.ledger, action)(id) if change.changed]
        assert changed == self.model.control(action, id)
        self.model.settle()

    @rule(who=st.integers(0, 1), cpus=st.integers(1, 4))
    def claim(self, who, cpus):
        worker = self.workers[who]
        orders = worker.orders(cpus)
        for order in orders:
            claimable = self.model.claimable()
            assert order.job in claimable
            job = claimable[order.job]
            assert job.spec.priority == max(each.spec.priority for each in claimable.values())
            job.state, job.attempt, job.worker = "matched", job.attempt + 1, worker.name
            assert order.attempt == job.attempt
            self.attempts.append((worker, order.job, order.attempt))
        assert len(orders) == cpus or (len(orders) < cpus and not self.model.claimable())

    @rule(back=places, said=st.lists(sayings, min_size=1, max_size=2), then_claim=st.booleans())
    def report_on_a_current_attempt(self, back, said, then_claim):
        jobs = self.model.jobs
        current = [
            (worker, id, attempt)
            for worker, id, attempt in self.attempts
            if jobs[id].attempt == attempt and jobs[id].state in AT_A_WORKER
        ]
        if current:
            self.send(*pick(current, back), said)
        if then_claim:
            self.claim(back % 2, 2)

    @rule(back=places, said=st.lists(sayings, min_size=1, max_size=3))
    def report_on_any_attempt_ever_made(self, back, said):
        self.send(*pick(self.attempts, back), said)

    def send(self, worker, id, attempt, said):
        reports = []
        for kind, cause, ran, skew in said:
            at, ran = self.ledger.port.now() + skew, ran or cause is None
            end = End(id, attempt, at, at if ran else None, cause=cause and Cause(cause))
            others = {"started": Start(id, attempt, at), "returned": Return(id, attempt, "busy")}
            reports.append(others.get(kind, end))
            self.model.report(id, attempt, kind, cause, ran)
        self.model.settle()
        assert worker.sync(*reports).expired == (worker not in self.workers)
        self.last_batch = worker, Sync(worker.name, worker.batch, reports)

    @precondition(lambda self: self.last_batch and self.last_batch[0] in self.workers)
    @rule()
    def repeat_a_batch_whose_answer_was_lost(self):
        self.ledger.port.sync(self.last_batch[1])
        assert self.ledger.port.head() == self.position

    @rule(who=st.integers(0, 1))
    def leave(self, who):
        worker = self.workers[who]
        worker.leave()
        for id, job in self.model.runnable().items():
            if job.worker == worker.name and job.state in AT_A_WORKER:
                self.model.report(id, job.attempt, "ended", "lost")
        self.model.settle()
        self.workers[who] = self.puppet(self.ledger.port)

    @invariant()
    def the_model_predicts_every_job(self):
        jobs = self.model.jobs
        found = self.ledger.port.jobs(list(jobs))
        assert {job.id: (job.state, job.attempt, bool(job.unmet)) for job in found} == {
            id: (job.state, job.attempt, bool(job.waits_for)) for id, job in jobs.items()
        }

    @invariant()
    def the_log_is_gapless_and_the_projection_is_its_fold(self):
        new = list(self.ledger.audit(after=self.position))
        for event in new:
            self.position += 1
            assert event.position == self.position
            self.seen.add(event.type)
            if event.type == "job.report-refused":
                self.refusals[event.stream] += 1
        expected = {f"job-{id}": len(job.refused) for id, job in self.model.jobs.items()}
        assert self.refusals == Counter(expected)
        if new:
            rebuilt = self.ledger.rebuild()
            assert (rebuilt.differences, rebuilt.events) == (0, self.position)
            states = Counter(job.state for job in self.model.runnable().values())
            assert rebuilt.jobs == self.ledger.counts() == dict(states)


@pytest.fixture
def explore(sql, puppet):
    """Runs the machine, and gives the event types that it brought about."""

    def run(examples):
        seen = set()
        run_state_machine_as_test(
            seed(2027)(lambda: Machine(sql, puppet, seen)),
            settings=settings(
                max_examples=examples,
                stateful_step_count=40,
                deadline=None,
                database=None,
                phases=[Phase.generate],
                report_multiple_bugs=False,
                suppress_health_check=list(HealthCheck),
            ),
        )
        return seen

    return run


def test_the_model_predicts_the_ledger(explore):
    seen = {name.removeprefix("job.") for name in explore(50)}
    assert seen >= {
        *("held", "released", "blocked", "dependency-met", "matched", "returned", "started"),
        *("succeeded", "attempt-failed", "failed", "cancelled", "rerun", "report-refused"),
        *("array-filled", "array-started", "array-ended", "worker.left"),
    }


def a_late_report_counts_for_the_current_attempt(original):
    return lambda job, said, *rest: original(job, replace(said, attempt=job.attempt), *rest)


def the_throttle_is_ignored(original):
    return lambda meters, job, site: []


def afterok_is_met_by_any_end(original):
    def is_met(dependency, other):
        kind = dependency.kind.replace("afterok", "afterany")
        return original(replace(dependency, kind=kind), other)

    return is_met


def all_failures_share_one_budget(original):
    return lambda job, cause, *rest: original(job, Cause.EXIT_CODE, *rest)


def rows_lose_their_start_time(original):
    return lambda database, jobs: original(database, [replace(j, started_at=None) for j in jobs])


PLANTED = {
    a_late_report_counts_for_the_current_attempt: "domain.job.decisions.report",
    the_throttle_is_ignored: "domain.matching.meters.Meters.of",
    afterok_is_met_by_any_end: "domain.job.dependencies.is_met",
    all_failures_share_one_budget: "domain.job.decisions.retry_time",
    rows_lose_their_start_time: "projections.jobs.save",
}


@pytest.mark.parametrize("bug", PLANTED)
def test_a_planted_bug_fails_the_machine(bug, explore, monkeypatch):
    target = f"jobledger.{PLANTED[bug]}"
    monkeypatch.setattr(target, bug(resolve_name(target)))
    with pytest.raises(AssertionError):
        explore(100)
