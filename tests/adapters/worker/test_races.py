"""Reports and orders that cross, and a clock that lies."""

import time
from datetime import timedelta
from pathlib import Path

import pytest

from jobledger import JobSpec
from jobledger.domain.job.reports import End, Start
from tests.adapters.executors.probe import is_alive


def has(request, kind):
    return any(type(report) is kind for report in request.reports)


@pytest.mark.parametrize("hours", [-5, 5])
def test_a_workers_clock_that_is_hours_off_changes_nothing(ledger, monkeypatch, hours):
    job = ledger.submit(JobSpec(command="sleep 0.3", walltime="1h"))
    true_time = time.time_ns
    with monkeypatch.context() as skewed:
        skewed.setattr(time, "time_ns", lambda: true_time() + hours * 3600 * 10**9)
        skewed.setattr(time, "time", lambda: time.time_ns() / 1e9)
        ledger.work(until_idle=True)
    history = ledger.history(job.id)
    assert [event.type for event in history[-2:]] == ["job.started", "job.succeeded"]
    times = [event.occurred_at for event in history]
    assert times == sorted(times)
    assert timedelta(0) < times[-1] - times[-2] <= times[-1] - times[0] < timedelta(minutes=5)


def test_running_after_a_cancel_is_refused_and_the_process_is_stopped(
    ledger, intercepted_worker, probe, eventually
):
    job = ledger.submit(JobSpec(command=probe.command))

    def intercept(sync, request):
        if has(request, Start):
            eventually(probe.runs)
            ledger.cancel(job.id)
        return sync(request)

    intercepted_worker(intercept).run(until_idle=True)
    assert ledger.job(job.id).state == "cancelled"
    types = [event.type for event in ledger.history(job.id)]
    assert "job.started" not in types
    assert types[types.index("job.cancelled") + 1] == "job.report-refused"
    assert probe.runs() and not probe.alive()


def test_a_kill_still_on_its_way_does_not_hit_the_next_attempt(
    ledger, intercepted_worker, probe, eventually
):
    # The first attempt takes its SIGTERM, but stays until the second is running beside it.
    first = "trap 'touch told' TERM; {}; until [ -e told -a -e second ]; do sleep 0.02; done"
    second = f"touch second; {probe.wait}"
    command = f"if [ $JOBLEDGER_ATTEMPT = 1 ]; then {first.format(probe.mark)}; else {second}; fi"
    job = ledger.submit(JobSpec(command=command))

    def intercept(sync, request):
        if has(request, Start) and ledger.job(job.id).attempt == 1:
            eventually(probe.runs)
            ledger.cancel(job.id)
            ledger.rerun(job.id)
        if has(request, End):
            probe.open()
        return sync(request)

    intercepted_worker(intercept, slots=2).run(until_idle=True)
    assert Path("told").exists()
    assert [each.state for each in ledger.attempts(job.id)] == ["cancelled", "succeeded"]
    assert not is_alive(probe.runs()[0])
