import pytest

from jobledger.domain.errors import BadInput
from jobledger.domain.job.spec import Spec
from jobledger.engine.messages import AuditQuery


def streams(events):
    return [event.stream for event in events]


def test_a_job_filter_covers_its_elements_and_no_longer_number(ledger, submit):
    submit(array="1-2")
    for _ in range(10):
        submit()
    assert streams(ledger.audit(job=1, type="submitted")) == ["job-1", "job-1[1]", "job-1[2]"]
    assert set(streams(ledger.audit(job="1[2]"))) == {"job-1[2]"}


def test_types_are_chosen_by_name_or_pattern(ledger, submit):
    ledger.cancel(submit())
    found = ledger.audit(type=["site.*", "cancelled"])
    assert [event.type for event in found] == ["site.added", "job.cancelled"]
    with pytest.raises(BadInput, match="choose from"):
        list(ledger.audit(type="canceled"))


def test_actors_and_sites_are_chosen(ledger, submit, worker, sql):
    submit(), submit(hold=True)
    worker.claim()
    [(role,)] = sql("SELECT session_user")
    assert len(list(ledger.audit(actor=role))) == ledger.port.head()
    assert list(ledger.audit(actor="nobody at all")) == []
    assert set(streams(ledger.audit(site="local"))) == {"site-local", worker.name, "job-1"}


def test_since_is_included_and_until_is_not(ledger, submit):
    jobs = ledger.port.jobs([submit() for _ in range(3)])
    query = AuditQuery(("submitted",), since=jobs[1].submitted_at, until=jobs[2].submitted_at)
    assert streams(ledger.port.audit(query, 0).events) == ["job-2"]


def test_pages_leave_nothing_out(ledger):
    ledger.submit_many([Spec(command=("true",))] * 2600)
    positions = [event.position for event in ledger.audit(after=3)]
    assert positions == list(range(4, ledger.port.head() + 1))


def test_following_gives_the_past_and_then_what_comes(ledger, submit):
    submit()
    events = ledger.audit(type="submitted", follow=True)
    assert next(events).stream == "job-1"
    submit()
    assert next(events).stream == "job-2"
    events.close()
