from jobledger.domain.job.filter import JobFilter
from jobledger.domain.job.spec import Array, Spec


def job(**fields):
    return Spec(command=("true",), **fields)


def test_a_job_must_match_every_filter_and_any_of_its_values(ledger):
    ledger.submit(job(name="a_1", owner="ann", labels={"run": "1"}, queue="short"))
    ledger.submit(job(name="ab1", owner="bob", labels={"run": "2"}, hold=True))
    ledger.submit(job(name="a%\\", owner="bob", cpus=0, sites=("local",)))
    ledger.submit(job(array=Array.parse("9-10"), account="grant"))
    second, third = (each.submitted_at for each in ledger.port.jobs(["2", "3"]))
    for filters, ids in [
        ({"name": "a_1"}, ["1"]),
        ({"name": "a%\\"}, ["3"]),
        ({"name": "a*1"}, ["1", "2"]),
        ({"owner": ["ann", "bob"], "state": ["held", "failed"]}, ["2", "3"]),
        ({"labels": {"run": None}}, ["1", "2"]),
        ({"labels": {"run": "2"}}, ["2"]),
        ({"labels": {"run": "2", "other": None}}, []),
        ({"queue": "short"}, ["1"]),
        ({"cause": "sanity", "site": "local"}, ["3"]),
        ({"account": "grant"}, ["4[9]", "4[10]"]),
        ({"array": 4}, ["4[9]", "4[10]"]),
    ]:
        assert [each.id for each in ledger.jobs(**filters)] == ids, filters
        assert ledger.count(**filters) == len(ids), filters
    assert [each.id for each in ledger.port.page(JobFilter(since=second, until=third), None)] == [
        "2"
    ]


def test_the_newest_jobs_show_an_array_once_with_its_counts(ledger):
    ledger.submit_many([job(), job(array=Array.parse("1-3")), job()])
    ledger.cancel("2[2]")
    found = [(each.job.id, each.counts) for each in ledger.port.newest(JobFilter(), 2)]
    assert found == [("3", None), ("2", {"waiting": 2, "cancelled": 1})]
    [only] = ledger.port.newest(JobFilter(state=("cancelled",)), 5)
    assert only.job.id == "2"
