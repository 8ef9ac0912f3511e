"""A list is the same whichever way its jobs are found: nearby, by an index, or by a walk."""

import pytest

from jobledger import JobSpec
from jobledger.domain.job.filter import JobFilter
from jobledger.projections import listing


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
