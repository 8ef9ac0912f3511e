from functools import reduce

import pytest

from jobledger.domain.errors import Refused
from jobledger.domain.event import Fact
from jobledger.domain.job import decisions as decide
from jobledger.domain.job import dependencies
from jobledger.domain.job import events as e
from jobledger.domain.job.events import Cause
from jobledger.domain.job.ids import WHOLE
from jobledger.domain.job.reports import End, Return, Start
from jobledger.domain.job.spec import Array, Dependency, Spec
from jobledger.domain.job.state import State, begin, evolve
from jobledger.domain.policy.state import Policy
from jobledger.domain.quantities import SECOND

THEN, NOW = 100 * SECOND, 200 * SECOND
POLICY = Policy()
MATCHED = e.Matched("local", "worker-1")
HISTORIES = {
    "waiting": (),
    "held": (e.Held(),),
    "matched": (MATCHED,),
    "running": (MATCHED, e.Started()),
    "stalled": (MATCHED, e.Started(), e.Stalled(0)),
    "succeeded": (MATCHED, e.Started(), e.Succeeded()),
    "failed": (MATCHED, e.Started(), e.Failed(Cause.EXIT_CODE, "exit 1")),
    "cancelled": (MATCHED, e.Cancelled()),
}
INFRASTRUCTURE = [Cause.NODE, Cause.PREEMPTED, Cause.LOST, Cause.STAGING, Cause.SUBMISSION]
OWN = [Cause.EXIT_CODE, Cause.SIGNAL, Cause.WALLTIME, Cause.MEMORY, Cause.UNKNOWN]


class given:
    """A job that was submitted with these fields, passed sanity, and then had these events."""

    def __init__(self, *events, **fields):
        self.job = begin(1, WHOLE, Fact(THEN, e.Submitted(Spec(**fields), "ann")))
        for event in (e.SanityPassed(()), *events):
            self.job = evolve(self.job, Fact(THEN, event, self.job.attempt + (event is MATCHED)))

    def when(self, decision, *arguments, now=NOW):
        self.facts = decision(self.job, *arguments, now)
        self.job = reduce(evolve, self.facts, self.job)
        return self

    def then(self, *events):
        assert [fact.data for fact in self.facts] == list(events)
        return self

    def fails(self, cause, policy=POLICY, started=True):
        """Run one more attempt, and give the seconds until its retry, or None."""
        now = self.job.ready_at
        self.when(decide.match, MATCHED, now=now)
        end = End("1", self.job.attempt, now, now if started else None, cause=cause)
        self.when(decide.report, end, policy, now=now)
        return None if self.job.state == "failed" else (self.job.ready_at - now) / SECOND


@pytest.mark.parametrize("state", HISTORIES)
@pytest.mark.parametrize(
    ("command", "event", "changes", "ignores"),
    [
        ("hold", e.Held("why"), "waiting", "held"),
        ("release", e.Released("why"), "held", "waiting matched running stalled"),
        ("cancel", e.Cancelled("why"), "waiting held matched running stalled", "cancelled"),
        ("rerun", e.Rerun("why"), "failed cancelled", ""),
    ],
)
def test_a_command_changes_ignores_or_refuses_each_state(state, command, event, changes, ignores):
    job, decision = given(*HISTORIES[state]), getattr(decide, command)
    assert job.job.state == state
    if state in changes:
        job.when(decision, "why").then(event)
    elif state in ignores:
        job.when(decision, "why").then()
    else:
        with pytest.raises(Refused, match=state):
            job.when(decision, "why")


def test_a_job_that_failed_sanity_cannot_be_run_again():
    with pytest.raises(Refused, match="sanity"):
        given(e.Failed(Cause.SANITY, "no")).when(decide.rerun, None)


def test_admission_assigns_sandboxes_only_to_a_sane_job():
    passed, problems = e.SanityPassed(("x",)), [e.Problem("x", str(n)) for n in range(7)]
    facts = decide.admit(passed, [], ("SB:1",), NOW)
    assert [fact.data for fact in facts] == [passed, e.SandboxAssigned(("SB:1",))]
    [fact] = decide.admit(passed, problems, ("SB:1",), NOW)
    assert fact.data == e.Failed(Cause.SANITY, "0; 1; 2; 3; 4; and 2 more", problems=(*problems,))


@pytest.mark.parametrize(
    "job",
    [
        given(e.Held()),
        given(MATCHED),
        given(e.Blocked((Dependency("after", "9"),))),
        given(start_after=NOW + 1),
        given(e.ArrayFilled(), array=Array.parse("1-2")),
    ],
)
def test_only_a_ready_job_is_matched(job):
    with pytest.raises(Refused, match="not ready"):
        job.when(decide.match, MATCHED)


def test_a_start_reported_after_a_cancel_is_refused_once():
    job, start = given(MATCHED, e.Cancelled()), Start("1", 1, NOW)
    job.when(decide.report, start, POLICY).then(e.ReportRefused("started", "job is cancelled"))
    job.when(decide.report, start, POLICY).then()


def test_a_repeated_start_changes_nothing():
    given(MATCHED, e.Started()).when(decide.report, Start("1", 1, NOW), POLICY).then()


def test_an_end_brings_its_start_and_its_times_are_held_in_bounds():
    job = given(MATCHED).when(decide.report, End("1", 1, NOW * 2, started_at=0), POLICY)
    job.then(e.Started(), e.Succeeded())
    assert [fact.occurred_at for fact in job.facts] == [THEN, NOW]


def test_only_an_attempt_that_has_not_started_can_be_returned():
    back = Return("1", 1, "busy")
    given(MATCHED).when(decide.report, back, POLICY).then(e.Returned("busy"))
    given(MATCHED, e.Started()).when(decide.report, back, POLICY).then(
        e.ReportRefused("returned", "the attempt has started")
    )


@pytest.mark.parametrize("state", ["matched", "running"])
def test_a_revived_job_is_as_it_was_before_it_stalled(state):
    job = given(*HISTORIES[state]).when(decide.stall, THEN).then(e.Stalled(THEN))
    job.when(decide.stall, THEN).then()
    assert job.when(decide.revive).then(e.Revived()).job.state == state


def test_a_stalled_job_is_lost_only_after_its_grace():
    job, due = given(*HISTORIES["stalled"]), THEN + 30 * SECOND
    job.when(decide.give_up, POLICY, now=due - 1).then()
    job.when(decide.give_up, POLICY, now=due).then(
        e.AttemptFailed(Cause.LOST, "worker-1 was silent for over 45s", due + 2 * SECOND)
    )


@pytest.mark.parametrize("cause", INFRASTRUCTURE)
def test_an_infrastructure_failure_is_retried_three_times_with_backoff(cause):
    job = given()
    assert [job.fails(cause) for _ in range(4)] == [2, 6, 18, None]


@pytest.mark.parametrize("cause", OWN)
def test_a_jobs_own_failure_is_retried_only_if_asked(cause):
    assert given().fails(cause) is None
    assert given(retries=1).fails(cause) == given().fails(cause, Policy(retries=1)) == 2
    assert given(retries=0).fails(cause, Policy(retries=1)) is None


def test_the_two_budgets_are_apart_and_a_rerun_restores_both():
    job, causes = given(retries=1), [Cause.NODE] * 3 + [Cause.SIGNAL] * 2
    for _ in range(2):
        assert [job.fails(cause) for cause in causes] == [2, 6, 18, 2, None]
        job.when(decide.rerun, None)


def test_backoff_is_capped_however_many_retries_there_are():
    job, policy = given(retries=500), Policy(backoff_factor=100)
    assert [job.fails(Cause.SIGNAL, policy) for _ in range(500)] == [2, 200] + [300] * 498


def test_a_job_that_must_never_run_twice_is_retried_only_if_it_never_started():
    job = given(never_twice=True)
    assert (job.fails(Cause.NODE, started=False), job.fails(Cause.NODE)) == (2, None)


@pytest.mark.parametrize(
    ("kind", "met", "never"),
    [
        ("after", "running stalled succeeded failed", "cancelled"),
        ("afterok", "succeeded", "failed cancelled"),
        ("afternotok", "failed cancelled", "succeeded"),
        ("afterany", "succeeded failed cancelled", ""),
    ],
)
def test_when_a_dependency_is_met_and_when_it_never_can_be(kind, met, never):
    for state, history in HISTORIES.items():
        expected = True if state in met else False if state in never else None
        assert dependencies.is_met(Dependency(kind, "1"), given(*history).job) is expected, state


@pytest.mark.parametrize(
    ("states", "outcome"),
    [
        ("succeeded succeeded", "succeeded"),
        ("succeeded cancelled", "cancelled"),
        ("cancelled failed", "failed"),
        ("failed running", "waiting"),
    ],
)
def test_an_array_ends_as_the_worst_of_its_elements(states, outcome):
    counts = {State(state): states.count(state) for state in states.split()}
    parent = given(e.ArrayFilled(), array=Array.parse("1-2"))
    assert parent.when(decide.end_array, counts).job.state == outcome
