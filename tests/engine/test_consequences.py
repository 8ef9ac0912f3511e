import pytest

from jobledger.domain.job.spec import Dependency, Spec


@pytest.mark.parametrize("array", [None, "1-2"])
@pytest.mark.parametrize(
    ("cause", "freed"), [(None, ["3", "5"]), ("exit-code", ["4", "5"])], ids=["success", "failure"]
)
def test_each_kind_of_dependency_frees_or_fails_its_job(
    ledger, submit, worker, array, cause, freed
):
    submit(array=array)
    for kind in ("after", "afterok", "afternotok", "afterany"):
        submit(after=f"{kind}:1")
    first = worker.claim()
    worker.start(first[0])
    assert worker.claim() == ["2"]
    for id in first:
        assert worker.claim() == []
        worker.end(id, cause=cause)
    assert worker.claim() == freed
    assert ledger.count(cause="dependency") == 1


def test_a_failure_reaches_more_dependants_than_one_transaction_holds(ledger, submit):
    submit()
    submit(array="1-5200", after="1")
    last = submit(after="2")
    ledger.cancel(1)
    assert ledger.counts() == {"failed": 5201, "cancelled": 1}
    assert "began with job 1" in ledger.why(last).reasons[-1].message
    assert ledger.rebuild().differences == 0


def test_a_failure_runs_down_a_long_chain(ledger, submit):
    for n in range(300):
        submit(after=str(n) if n else None)
    ledger.cancel(1)
    assert ledger.count(cause="dependency") == 299


@pytest.mark.parametrize(("kind", "cause"), [("afterok", None), ("after", "node")])
def test_a_report_frees_more_dependants_than_one_transaction_holds(
    ledger, submit, worker, sql, kind, cause
):
    submit()
    ledger.submit_many([Spec(command=("true",), after=(Dependency(kind, "1"),))] * 5200)
    worker.claim()
    worker.end("1", cause=cause)
    worker.sync()
    assert sql("SELECT count(*) FROM jobledger.jobs WHERE unmet > 0") == [(0,)]
    assert ledger.count(state="failed") == 0


def test_a_rerun_by_filter_restores_a_whole_chain(ledger, submit, worker):
    submit(), submit(after="1"), submit(after="2")
    ledger.cancel(1)
    assert "would fail at once" in ledger.rerun(3)[0].error
    assert all(change.changed for change in ledger.rerun(state=["failed", "cancelled"]))
    assert worker.claim() == ["1"]


def test_singletons_of_one_owner_and_name_run_in_turn(ledger, submit, worker):
    submit(name="sync", owner="stranger")
    ids = [submit(name="sync", singleton=True) for _ in range(3)]
    for id in ids:
        assert worker.claim() == [id]
        worker.end(id, cause="exit-code")
