import pytest

from jobledger.domain.errors import Refused
from jobledger.domain.job.reports import Return
from jobledger.engine.messages import SiteChange

SECOND = 1_000_000


def test_priority_goes_first_and_then_age(submit, worker):
    for priority in (0, 5, -1, 5, 0):
        submit(priority=priority)
    assert [worker.claim(1)[0] for _ in range(5)] == ["2", "4", "1", "5", "3"]


def test_a_job_does_not_start_before_its_time(ledger, submit, worker, eventually):
    submit(start_after=ledger.port.now() + 3600 * SECOND)
    at = ledger.port.now() + SECOND // 3
    soon = submit(start_after=at)
    assert eventually(worker.claim) == [soon]
    assert ledger.attempt(soon).matched_at >= at


def test_a_job_too_big_for_the_worker_blocks_nobody(submit, worker):
    submit(cpus=9), submit(gpus=1), submit(memory=2 << 30), submit(cpus=5), submit(cpus=5), submit()
    assert worker.claim() == ["4", "6"]


def test_a_worker_for_some_jobs_takes_no_others(ledger, submit, puppet):
    submit(), submit(array="1-2"), submit()
    assert puppet(ledger.port, only=(2,)).claim() == ["2[1]", "2[2]"]


def test_a_returned_attempt_costs_no_retry(ledger, submit, worker):
    ledger.set_policy(infrastructure_retries=0)
    id = submit(never_twice=True)
    worker.claim()
    worker.sync(Return(id, 1, "a long job came first"))
    assert [(order.job, order.attempt) for order in worker.orders()] == [(id, 2)]


def test_a_heartbeat_writes_no_event(ledger, worker):
    head = ledger.port.head()
    worker.sync()
    assert ledger.port.head() == head


def test_a_silent_workers_job_stalls_and_a_heartbeat_revives_it(submit, worker, silence, story):
    id = submit()
    worker.claim()
    worker.start(id)
    silence(worker, 20)
    assert worker.sync().held == [(id, 1)]
    worker.end(id)
    assert story(id)[-3:] == ["stalled", "revived", "succeeded"]


@pytest.mark.parametrize(("never_twice", "state"), [(False, "waiting"), (True, "failed")])
def test_a_stalled_job_is_lost_in_the_end(ledger, submit, worker, silence, never_twice, state):
    ledger.set_policy(lost_after=0)
    id = submit(never_twice=never_twice)
    worker.claim()
    worker.start(id)
    for _ in range(3):
        silence(worker, 20)
    answer = worker.end(id)
    assert (answer.expired, answer.held, ledger.port.workers()) == (True, [], [])
    assert (ledger.job(id).state, ledger.job(id).cause) == (state, "lost")


def test_a_site_runs_only_its_owners_jobs(ledger, submit, worker):
    id = submit(owner="ann")
    assert worker.claim() == []
    ledger.port.set_site(SiteChange("local", allow=("ann",)))
    assert worker.claim() == [id]
    ledger.port.set_site(SiteChange("local", deny=("ann",)))
    submit(owner="ann")
    assert worker.claim() == []


def test_a_strangers_worker_is_refused(ledger, puppet):
    with pytest.raises(Refused, match="--allow-owner ann"):
        puppet(ledger.port, user="ann")
    assert ledger.port.workers() == []


def test_a_worker_whose_user_is_denied_gets_no_more_jobs(ledger, submit, puppet):
    ledger.port.set_site(SiteChange("local", allow=("ann",)))
    anns = puppet(ledger.port, user="ann")
    ledger.port.set_site(SiteChange("local", deny=("ann",)))
    submit()
    assert anns.claim() == []
