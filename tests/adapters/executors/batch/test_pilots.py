"""Pilots on a real Slurm."""

import os
import signal
import subprocess

import pytest

from jobledger import JobSpec, NotFound

pytestmark = pytest.mark.xdist_group("slurm")


@pytest.fixture
def site(ledger, slurm, workdir):
    def add(**options):
        usual = {"poll": "0.2s", "pilots": "2", "pilot_cpus": "2", "pilot_walltime": "10m"}
        options = usual | {"pilot_idle": "1s"} | options
        ledger.add_site("hpc", executor="slurm", scratch=str(workdir), options=options, update=True)

    return add


@pytest.fixture
def pilots(slurm):
    """The states of those that this test has made, by id."""
    before = set(slurm.jobs())
    return lambda: {
        id: state
        for id, (name, state) in slurm.jobs().items()
        if name.startswith("jl-p") and id not in before
    }


def short(command="true", **fields):
    return JobSpec(command=command, site="hpc", **{"walltime": "1m"} | fields)


def test_short_jobs_go_through_pilots_and_the_rest_directly(
    ledger, site, pilots, eventually, workdir
):
    site()
    ids = [each.id for each in ledger.submit_many([short()] * 40)]
    wide, long = ledger.submit(short(cpus=3)).id, ledger.submit(short(walltime="1h")).id
    ledger.work(site="hpc", until_idle=True)
    jobs = {job.id: job for job in ledger.jobs()}
    assert {job.state for job in jobs.values()} == {"succeeded"}
    assert {id for id, job in jobs.items() if job.native_id} == {wide, long}
    assert len(ids) == 40 and len(pilots()) == 2
    eventually(lambda: set(pilots().values()) <= {"COMPLETED", "CANCELLED"})
    assert "it was idle" in {each.data["reason"] for each in ledger.audit(type="worker.left")}

    ledger.watch_site("hpc", once=True)
    for id in pilots():
        with pytest.raises(NotFound, match=f"has no job {id}"):
            ledger.job(f"hpc:{id}")


def test_no_job_is_lost_when_the_scheduler_kills_its_pilot(
    ledger, cli, slurm, site, pilots, eventually, workdir
):
    site(pilots="1", pilot_cpus="3")
    ledger.set_policy(backoff=0)
    traps = {"dies": "", "fails": "trap 'exit 1' TERM;", "feigns": "trap 'exit 0' TERM;"}
    ids = [
        ledger.submit(
            short(f"[ -e {name} ] || {{ {trap} sleep 2; touch {name}; sleep 50 & wait; }}")
        ).id
        for name, trap in traps.items()
    ]
    cli.start("worker", "--site", "hpc")
    eventually(lambda: all((workdir / name).exists() for name in traps))
    slurm.run("scancel", *pilots())
    assert {job.state for job in ledger.wait(*ids, timeout=60)} == {"succeeded"}
    for id in ids:
        assert [each.cause for each in ledger.attempts(id)] == ["preempted", None]


def test_nor_when_it_is_killed_outright(ledger, cli, site, eventually, workdir):
    site(pilots="1")
    ledger.set_policy(backoff=0, stall_after=3, lost_after=0)
    id = ledger.submit(short("[ -e began ] || { touch began; sleep 50; }")).id
    cli.start("worker", "--site", "hpc")
    eventually((workdir / "began").exists)
    [pilot] = [each.joined for each in ledger.port.workers() if each.joined.pilot]
    os.kill(pilot.pid, signal.SIGKILL)
    assert ledger.wait(id, timeout=60)[0].state == "succeeded"
    assert ledger.attempts(id)[0].cause == "lost"


def test_a_restarted_worker_finds_its_pilots_and_cancels_those_not_needed(
    ledger, cli, site, pilots, eventually
):
    site(pilot_queue="closed")
    ids = [each.id for each in ledger.submit_many([short()] * 4)]
    first = cli.start("worker", "--site", "hpc")
    eventually(lambda: len(pilots()) == 2)
    assert "waits for a pilot" in cli("why", ids[0]).stdout
    first.kill()
    first.wait()
    cli.start("worker", "--site", "hpc")
    ledger.cancel(*ids[:2])
    eventually(lambda: sorted(pilots().values()) == ["CANCELLED", "PENDING"])
    ledger.cancel(*ids)
    eventually(lambda: list(pilots().values()) == ["CANCELLED", "CANCELLED"])


def test_pilots_that_never_join_are_tried_ever_more_seldom(ledger, cli, site, pilots):
    site(python="/no/python")
    id = ledger.submit(short()).id
    worker = cli.start("worker", "--site", "hpc", stderr=subprocess.PIPE, text=True)
    said = (line for line in worker.stderr if "never joined" in line)
    for pause in ("0.4s", "0.8s"):
        line = next(said)
        assert "/no/python: No such file" in line and f"tried in {pause}" in line
    assert ledger.job(id).state == "waiting"
    ledger.set_site("hpc", unset=["option.python"])
    assert ledger.wait(id, timeout=60)[0].state == "succeeded"


def test_the_token_reaches_a_pilot_and_shows_nowhere(
    ledger, cli, served, slurm, site, pilots, eventually, workdir, tmp_path, sql
):
    site()
    token = ledger.create_token("pilots", "worker", site="hpc").token
    (tmp_path / "token").write_text(token + "\n")
    site(pilot_url=served.url, pilot_token_file=str(tmp_path / "token"))
    id = ledger.submit(short("env; touch began; until [ -e go ]; do sleep 0.1; done")).id
    cli.start("worker", "--site", "hpc")
    eventually((workdir / "began").exists)
    [pilot] = [each.joined for each in ledger.port.workers() if each.joined.pilot]
    assert pilot.has_site_token and [pilot.pilot] == list(pilots())
    places = [
        slurm.run("scontrol", "write", "batch_script", pilot.pilot, "-"),
        *(open(f"/proc/{pilot.pid}/{name}").read() for name in ("cmdline", "environ")),  # noqa: SIM115
        *(path.read_text(errors="replace") for path in workdir.rglob("*") if path.is_file()),
    ]
    (workdir / "go").touch()
    assert ledger.wait(id, timeout=30)[0].state == "succeeded"
    places += [ledger.logs(id).decode(), str(sql("SELECT * FROM jobledger.ledger_events"))]
    assert "--read-access" in places[0] and "PATH=" in places[-2]
    assert not [text for text in places if token in text or os.environ["JOBLEDGER_DB"] in text]


def test_an_operators_token_is_never_handed_on(ledger, cli, served, site, pilots):
    site()
    ledger.set_site("hpc", allow_owners=["*"])
    ledger.submit(short())
    worker = cli.start("worker", "--site", "hpc", env=served.env(), stderr=subprocess.PIPE)
    assert any(b"pilots need a site's token" in line for line in worker.stderr)
    assert not pilots()
