"""Reports that arrive after a stall or an adoption, and tell of a time before it."""

import time

import pytest

from jobledger.adapters.client.times import to_datetime
from jobledger.domain.job.reports import End, Queueing, Start


@pytest.mark.parametrize("was_seen_to_start", [True, False])
def test_an_adopted_attempt_keeps_its_true_times(ledger, puppet, submit, was_seen_to_start):
    port, id, first = ledger.port, submit(), puppet(ledger.port, hands_over=True)
    first.claim()
    started = port.now()
    if was_seen_to_start:
        first.start(id)
        started = port.now()
    time.sleep(0.05)
    ended = port.now()
    time.sleep(0.05)
    after_the_end = port.now()
    first.leave()
    second = puppet(port, hands_over=True)
    second.sync()
    assert "job.adopted" in [event.type for event in ledger.history(id)]
    unheard = port.head()
    assert ledger.count(state="succeeded", position=unheard) == 0
    second.sync(End(id, 1, ended, started))

    times = {event.type: event.occurred_at for event in ledger.history(id)}
    assert times["job.started"] <= to_datetime(started)
    assert times["job.succeeded"] == to_datetime(ended) < times["job.adopted"]
    for past, state in [
        ({"as_of": to_datetime(ended - 1)}, "running"),
        ({"as_of": to_datetime(after_the_end)}, "succeeded"),
        ({"as_of": to_datetime(port.now())}, "succeeded"),
        (
            {"as_of": to_datetime(after_the_end), "position": unheard},
            "running" if was_seen_to_start else "matched",
        ),
    ]:
        assert [job.state for job in ledger.jobs(**past)] == [state]
        assert ledger.count(state=state, **past) == 1
    assert ledger.verify().ok


def test_no_report_is_dated_before_its_match(ledger, puppet, submit):
    id, first = submit(), puppet(ledger.port, hands_over=True)
    first.claim()
    first.leave()
    second = puppet(ledger.port, hands_over=True)
    second.sync()
    second.sync(End(id, 1, 2, 1))
    times = {event.type: event.occurred_at for event in ledger.history(id)}
    assert times["job.matched"] == times["job.started"] == times["job.succeeded"]


def test_a_start_keeps_its_time_when_it_comes_with_a_reason_for_waiting(ledger, worker, submit):
    id = submit()
    worker.claim()
    started = ledger.port.now()
    time.sleep(0.05)
    worker.sync(Queueing(id, 1, native_id="7", reason="Priority"), Start(id, 1, started))
    assert ledger.history(id)[-1].occurred_at == to_datetime(started)
