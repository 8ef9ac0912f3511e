"""A ledger that is away at an awkward moment, or for good, and requests that arrive late."""

import copy
import threading

import pytest

from jobledger import JobSpec, Ledger, Unreachable
from jobledger.adapters.worker import directory, shift
from tests.adapters.worker.conftest import Intercepted


@pytest.fixture
def few_last_words(monkeypatch):
    monkeypatch.setattr(shift, "_LAST_WORDS", 0)


@pytest.mark.timeout(60)
def test_an_idle_pilot_leaves_though_its_ledger_has_gone(intercepted_worker, few_last_words):
    def gone(sync, request):
        raise Unreachable("there is no such database")

    with pytest.raises(Unreachable):
        intercepted_worker(gone, pilot=3600, idle=1).run()


@pytest.mark.timeout(60)
def test_a_pilot_cut_off_with_a_job_stays_past_its_idle_time_but_not_its_walltime(
    ledger, intercepted_worker, few_last_words, probe
):
    ledger.set_site("local", options={"pilot_assume": "1s"})
    ledger.submit(JobSpec(command=probe.command))

    def gone_once_it_runs(sync, request):
        if probe.runs():
            raise Unreachable("there is no such database")
        return sync(request)

    pilot = intercepted_worker(gone_once_it_runs, pilot=3600, idle=1)
    pilot._tenure = pilot._tenure._replace(until=(until := shift.time.monotonic() + 4))
    with pytest.raises(Unreachable):
        pilot.run()
    assert shift.time.monotonic() >= until
    assert probe.runs() and not probe.alive()


@pytest.mark.parametrize("failing", ["join", "directory"])
def test_a_worker_that_lost_its_lease_keeps_trying_to_join_again(
    ledger, tmp_path, monkeypatch, failing
):
    job, joins, occupy = ledger.submit(JobSpec(command=["true"])), [], directory.occupy

    class Flaky(Intercepted):
        def another(self):
            return Flaky(self._port.another(), self._intercept)

        def join(self, joined):
            joins.append(joined)
            if failing == "join" and len(joins) == 2:
                raise Unreachable("the server is starting")
            return self._port.join(joined)

    def occupy_unless_full(*arguments):
        if failing == "directory" and len(joins) == 2:
            raise OSError(28, "No space left on device")
        return occupy(*arguments)

    def give_up_the_first(sync, request):
        if len(joins) == 1:
            ledger.port.leave(request.worker, "it fell silent")
        return sync(request)

    monkeypatch.setattr(directory, "occupy", occupy_unless_full)
    Ledger(Flaky(ledger.port, give_up_the_first), str(tmp_path / "home")).work(until_idle=True)
    assert (len(joins), ledger.job(job.id).state) == (3, "succeeded")


@pytest.mark.parametrize("news", ["a job", "a cancel"])
def test_a_sync_that_arrives_after_its_repeat_takes_no_news_from_the_worker(
    ledger, intercepted_worker, probe, eventually, news
):
    """Nobody hears its answer, as when a proxy delivers a request whose client has hung up."""
    if news == "a cancel":
        job = ledger.submit(JobSpec(command=probe.command))
    delayed, arrived = [], threading.Event()

    def intercept(sync, request):
        if not delayed and (news == "a job" or probe.runs()):
            delayed.append(copy.copy(request))
            raise Unreachable("the connection was lost")
        answer = sync(request)
        if delayed and not arrived.is_set():
            if news == "a job":
                ledger.submit(JobSpec(command=probe.command))
            else:
                ledger.cancel(job.id)
            sync(delayed[0])
            arrived.set()
        return answer

    worker = intercepted_worker(intercept, slots=1, grace=0)
    thread = threading.Thread(target=worker.run)
    thread.start()
    try:
        assert arrived.wait(30)
        eventually(lambda: bool(probe.alive()) == (news == "a job"), seconds=15)
    finally:
        worker.stop()
        thread.join()
