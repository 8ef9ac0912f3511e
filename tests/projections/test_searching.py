"""A list is the same whichever way its jobs are found: nearby, by an index, or by a walk."""

from contextlib import closing

import pytest

from jobledger import JobSpec
from jobledger.domain.job.filter import JobFilter
from jobledger.projections import jobs, listing
from jobledger.store.database import Database


@pytest.mark.parametrize("few", [0, 10**9])
def test_rare_and_common_values_are_listed_in_order(ledger, monkeypatch, few):
    monkeypatch.setattr(listing, "_FEW", few)
    odd = {1: None, 150: "1-4", 151: None, 299: None}
    ledger.submit_many(
        JobSpec(command=["true"], labels={"run": "7"}, name="odd", array=odd[n])
        if n in odd
        else JobSpec(command=["true"], hold=True)
        for n in range(1, 401)
    )
    port, ids = ledger.port, ["1", *(f"150[{n}]" for n in range(1, 5)), "151", "299"]
    for filters in ({"state": "waiting"}, {"labels": {"run": "7"}}, {"name": "odd"}):
        wanted, found = ledger.filter(**filters), []
        while page := port.page(wanted, found[-1] if found else None, 2):
            assert len(page) == min(2, len(ids) - len(found))
            found += [job.id for job in page]
        assert found == ids
        assert [each.job.id for each in port.newest(wanted, 3)] == ["299", "151", "150"]
        assert [each.job.id for each in port.newest(wanted, 9)] == ["299", "151", "150", "1"]
    assert [each.job.id for each in port.newest(ledger.filter(state="held"), 2)] == ["400", "399"]
    assert len(ledger.cancel(labels={"run": "7"})) == len(ids)


def test_a_database_with_no_ledger_has_nothing_of_any_kind(ledger):
    for wanted in (JobFilter(), ledger.filter(state="waiting")):
        assert ledger.port.page(wanted, None) == ledger.port.newest(wanted, 5) == []


@pytest.mark.parametrize("state", ["held", "waiting"])
def test_a_page_of_an_array_does_not_sort_all_that_is_left_of_it(db, ledger, monkeypatch, state):
    is_held = state == "held"
    array = ledger.submit(JobSpec(command=["true"], array="1-300", hold=is_held))
    ledger.submit_many([JobSpec(command=["true"], hold=not is_held)] * 3000)
    select, plans = jobs.select, []

    def explained(database, query, values):
        plans.extend(line for (line,) in database.rows(f"EXPLAIN {query}", values))
        return select(database, query, values)

    monkeypatch.setattr(jobs, "select", explained)
    with closing(Database(db)) as database:
        # In a ledger that has been used, rows do not lie in the order of their ids.
        database.rows("CREATE INDEX shuffled ON jobledger.jobs (md5((number + element)::text))")
        database.rows("CLUSTER jobledger.jobs USING shuffled")
        database.rows("ANALYZE jobledger.jobs")
        with database.transaction():
            wanted = ledger.filter(array=array.id, state=state)
            page = listing.page(database, wanted, (int(array.id), 10), 50)
    assert [job.element for job in page] == list(range(11, 61))
    assert plans and not any("Sort" in line for line in plans)
