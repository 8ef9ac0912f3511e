"""A pilot that is started by hand, with no scheduler."""

import pytest

from jobledger import JobSpec


def left(ledger):
    return [event.data["reason"] for event in ledger.audit(type="worker.left")]


def test_it_offers_its_allocation_and_leaves_when_idle(ledger, cli, monkeypatch):
    for name, value in {"CPUS_ON_NODE": "3", "MEM_PER_CPU": "100", "JOB_ID": "12"}.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    for walltime in ("1m", "2h", None):
        ledger.submit(JobSpec(command=["true"], walltime=walltime))
    cli("worker", "--pilot", "1h", "--idle", "1s")
    assert [job.state for job in ledger.jobs()] == ["succeeded", "waiting", "waiting"]
    [joined] = (event.data for event in ledger.audit(type="worker.joined"))
    assert (joined["pilot"], joined["capacity"]["cpus"]) == ("12", 3)
    assert joined["capacity"]["memory"] == 300 << 20
    assert left(ledger) == ["it was idle"]


def test_it_leaves_before_its_walltime_and_gives_back_a_job_that_overstays(ledger, cli):
    ledger.set_site("local", options={"pilot_assume": "1s"})
    job = ledger.submit(JobSpec(command=["sleep", "60"]))
    cli("worker", "--pilot", "14s", timeout=14)
    assert left(ledger) == ["its walltime was nearly over"]
    assert [each.cause for each in ledger.attempts(job.id)] == ["preempted"]
    assert ledger.job(job.id).state == "waiting"


def test_a_jobs_own_failure_stays_its_own(ledger, cli):
    job = ledger.submit(JobSpec(command="echo oops; exit 3", walltime="1m"))
    cli("worker", "--pilot", "1h", "--idle", "1s")
    assert (ledger.job(job.id).cause, ledger.logs(job.id)) == ("exit-code", b"oops\n")


@pytest.mark.parametrize("given", ["", "[]", '{"PATH": "/"}'])
def test_access_that_is_not_the_ledgers_variables_is_refused(cli, given):
    assert "wants JSON" in cli("worker", "--read-access", input=given, status=2).stderr
