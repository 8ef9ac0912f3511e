from jobledger.domain.imports import CLOCK_SKEW
from jobledger.engine.messages import AuditQuery


def test_events_are_chosen_by_the_cause_of_a_failure(ledger, submit, scheduler, cli):
    submit(cpus=0), submit()
    scheduler.ran("2016-06-14T10:00", "2016-06-14T10:00", "2016-06-14T11:00", cause="memory")
    assert [event.stream for event in ledger.audit(cause="memory")] == ["job-3"]
    assert [e["stream"] for e in cli.json("audit", "--cause", "sanity,memory")] == [
        "job-1",
        "job-3",
    ]
    assert "choose from" in cli("audit", "--cause", "gremlins", status=2).stderr


def test_an_import_covers_its_records_and_no_longer_name(ledger, scheduler, cli):
    ids = [scheduler.deliver({n: scheduler.facts("2016-06-14T10:00")}) for n in range(10)]
    assert (ids[0], ids[-1]) == ("import-1", "import-10")
    found = cli.json("audit", "--caused-by", "import-1", "--type", "submitted")
    assert [event["caused_by"] for event in found] == ["import-1:1"]
    assert {event.stream for event in ledger.audit(caused_by="import-2:1")} == {"job-2"}


def test_since_finds_an_event_that_a_fast_clock_dated_after_its_recording(ledger, scheduler):
    ahead = ledger.port.now() + CLOCK_SKEW // 2
    scheduler.ran(ahead)
    [event] = ledger.port.audit(AuditQuery(since=ahead), 0).events
    assert event.recorded_at < event.fact.occurred_at
