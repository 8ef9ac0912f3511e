"""A scheduler's records of the jobs and pilots that the ledger sent it make no second job."""

import pytest

from jobledger.domain.job.reports import Queueing
from jobledger.domain.site import pilots

HEADER = "JobID|User|State|ExitCode|Submit|Start|End|AllocCPUS|NodeList|JobName\n"


@pytest.fixture
def feeder(ledger, puppet):
    ledger.add_site("hpc", executor="slurm")
    return puppet(ledger.port, site="hpc", hands_over=True)


@pytest.fixture
def record(ledger, workdir):
    """Imports a job that ran for a second, and gives the ids of all the observed jobs."""

    def add(id, name="x", ago=0):
        at = ledger.port.now() // 10**6 - ago
        row = f"{id}|ann|COMPLETED|0:0|{at}|{at}|{at + 1}|4|n1|{name}\n"
        (workdir / "sacct").write_text(HEADER + row)
        ledger.import_history("sacct", site="hpc")
        return [job.native_id for job in ledger.jobs() if job.owner == "ann"]

    return add


def test_a_record_of_our_job_is_known_already(ledger, feeder, submit, record):
    id = submit()
    feeder.claim()
    feeder.sync(Queueing(id, 1, "41"))
    assert record("41") == []
    feeder.end(id)
    assert record("41") == []
    assert ledger.resolve("hpc:41") == id
    assert record("42") == ["42"]


def test_an_id_that_was_somebody_elses_at_another_time_is_their_job(feeder, submit, record):
    id = submit()
    feeder.claim()
    feeder.sync(Queueing(id, 1, "41"))
    assert record("41", ago=86400) == ["41"]
    assert record("41") == ["41"]


def test_a_job_whose_id_is_not_recorded_yet_is_known_by_its_name(feeder, submit, record):
    id = submit()
    feeder.claim()
    assert record("41", f"jl-{id}-1-0123456789") == []
    assert record("42", "jl-999-1-0123456789") == ["42"]


def test_one_that_was_filed_too_soon_is_taken_back(ledger, feeder, submit, record):
    id = submit()
    feeder.claim()
    assert record("41") == ["41"]
    feeder.sync(Queueing(id, 1, "41"))
    assert record("41") == []
    assert ledger.resolve("hpc:41") == id
    assert ledger.port.rebuild().differences == 0


def test_pilots_are_left_out_so_that_no_hour_counts_twice(ledger, feeder, puppet, record):
    puppet(ledger.port, site="hpc", pilot="50", leaves_at=ledger.port.now())
    assert record("50") == []
    uuid = ledger.port.join(ledger.port.workers()[0].joined).ledger
    assert record("51", pilots.name_prefix(uuid, "hpc") + "abcdef") == []
    assert record("52", pilots.name_prefix("another", "hpc") + "abcdef") == ["52"]
    assert record("50", ago=30 * 86400) == ["52", "50"]


def test_a_dependency_may_name_our_job_by_the_schedulers_id(ledger, feeder, submit, cli):
    first, second = submit(), submit()
    feeder.claim()
    feeder.sync(Queueing(first, 1, "41"))
    id = cli("submit", "--after", f"afterany:hpc:41:{second},hpc:41", "--", "true").stdout.strip()
    wanted = f"afterany:{first}, afterany:{second}, afterok:{first}"
    assert wanted in " ".join(cli("show", id).stdout.split())
    refused = cli("submit", "--after", "before:1", "--", "true", status=2)
    assert "not a kind of dependency" in refused.stderr


def test_an_observed_job_is_listed_by_its_schedulers_id_and_has_no_output_here(cli, record):
    record("42")
    assert " hpc:42 " in cli("list").stdout
    for command in ("logs", "outputs"):
        assert "is only observed" in cli(command, "hpc:42", status=1).stderr
