"""Faults in a job's life that other systems shipped, and what the ledger does instead."""

from hashlib import sha256

import pytest

from jobledger.domain.event import PRESENT
from jobledger.domain.job.events import Cause, File, Outcome
from jobledger.domain.job.reports import End, Start

HOUR = 3_600_000_000


@pytest.fixture(autouse=True)
def _no_backoff(ledger):
    ledger.set_policy(backoff=0)


def test_a_report_from_an_earlier_attempt_changes_nothing(ledger, submit, worker):
    id = submit()
    worker.claim()
    worker.end(id, 1, "node")
    worker.claim()
    worker.start(id, 2)
    worker.end(id, 1)
    last = ledger.port.steps(id, PRESENT)[-1]
    assert (last.job.state, last.job.attempt) == ("running", 2)
    assert (last.event.type, last.event.fact.attempt) == ("job.report-refused", 1)


@pytest.mark.parametrize("skew", [-5 * HOUR, 5 * HOUR])
def test_a_workers_wrong_clock_changes_neither_order_nor_state(ledger, submit, worker, story, skew):
    id = submit()
    worker.claim()
    worker.sync(Start(id, 1, ledger.port.now() + skew))
    worker.sync(End(id, 1, ledger.port.now() - skew))
    assert story(id)[2:] == ["matched", "started", "succeeded"]
    events = [step.event for step in ledger.port.steps(id, PRESENT)]
    times = [event.fact.occurred_at for event in events]
    assert times == sorted(times)
    assert all(event.fact.occurred_at <= event.recorded_at for event in events)
    assert events[-1].recorded_at - events[0].recorded_at < HOUR


def test_a_refused_report_that_comes_1000_times_is_recorded_once(ledger, submit, worker, story):
    id = submit()
    worker.claim()
    ledger.cancel(id)
    for _ in range(20):
        worker.sync(*[Start(id, 1, ledger.port.now())] * 50)
    assert story(id).count("report-refused") == 1


def test_running_after_a_cancel_is_visible_and_the_worker_must_stop(ledger, submit, worker, story):
    id = submit()
    worker.claim()
    ledger.cancel(id)
    assert worker.start(id).held == []
    assert ledger.job(id).state == "cancelled"
    assert story(id)[-2:] == ["cancelled", "report-refused"]


def test_a_kill_binds_to_its_own_attempt(ledger, submit, worker, puppet):
    id, other = submit(), puppet(ledger.port)
    worker.claim()
    worker.start(id)
    ledger.cancel(id)
    ledger.rerun(id)
    other.claim()
    other.start(id, 2)
    assert worker.end(id, 1, "signal").held == []
    assert other.sync(wants_held=True).held == [(id, 2)]
    assert [each.state for each in ledger.attempts(id)] == ["cancelled", "running"]


def test_a_watchdog_never_undoes_success(ledger, submit, worker, silence):
    id = submit()
    worker.claim()
    worker.end(id)
    worker.end(id, 1, "walltime")
    silence(worker, 3600)
    assert "already succeeded" in ledger.cancel(id)[0].error
    assert ledger.job(id).state == "succeeded"


def test_each_of_five_attempts_keeps_its_own_output(ledger, submit, worker):
    id = submit(retries=4)
    texts = [b"attempt %d\n" % n for n in range(1, 6)]
    for n, text in enumerate(texts, 1):
        assert worker.claim() == [id]
        files = (File("stdout", "stdout", len(text), sha256(text).hexdigest()),)
        worker.end(id, n, "exit-code" if n < 5 else None, Outcome(files=files), contents=[text])
    assert [each.state for each in ledger.attempts(id)] == ["failed"] * 4 + ["succeeded"]
    assert [ledger.logs(id, attempt=n) for n in range(1, 6)] == texts


def test_a_job_that_fails_before_it_starts_has_a_cause_and_a_message(ledger, submit, worker):
    ledger.set_policy(infrastructure_retries=0)
    ids = [submit(), submit(command=()), submit(after="2")]
    worker.claim()
    worker.sync(End("1", 1, ledger.port.now(), cause=Cause.STAGING))
    jobs = ledger.port.jobs(ids)
    assert [job.cause for job in jobs] == ["staging", "sanity", "dependency"]
    assert all(job.state == "failed" and job.message and not job.started_at for job in jobs)
