"""`watch` on a real Slurm, which has no accounting."""

import json
import signal
import subprocess
import threading
import time
from contextlib import contextmanager

import pytest

from jobledger import BadInput, JobSpec, Refused
from tests.conftest import both_ways

pytestmark = pytest.mark.xdist_group("slurm")


@pytest.fixture
def sbatch(slurm):
    return lambda code, *options: slurm.run(
        "sbatch", "--parsable", "--output=/dev/null", *options, "--wrap", code
    ).strip()


@pytest.fixture
def reach(slurm, eventually):
    def wait(**states):
        wanted = [(id, state) for state, ids in states.items() for id in ids]
        eventually(lambda: (now := slurm.jobs()) and all(now[id][1] == s for id, s in wanted))

    return wait


@contextmanager
def watching(ledger, **options):
    """Gives its polls and its problems, as they come."""
    polls, problems, stop = [], [], threading.Event()
    with type(ledger).open() as own:
        given = {"stop": stop, "on_poll": polls.append, "on_problem": problems.append}
        thread = threading.Thread(
            target=own.watch_site, args=["hpc"], kwargs={"interval": 0.1} | given | options
        )
        thread.start()
        try:
            yield polls, problems
        finally:
            stop.set()
            thread.join()


@both_ways
def test_every_job_is_recorded_as_it_stands_and_only_once(ledger, cli, slurm, sbatch, reach):
    name = "a|b é$(x)"
    failed, killed = sbatch("exit 3", "-J", name, "--mem=50", "-t3"), sbatch("kill -9 $$")
    running, held = sbatch("sleep 100", "-c2"), sbatch("true", "--hold")
    array = sbatch("true", "--array=1-2", "-p", "closed")
    reach(FAILED=[failed, killed], RUNNING=[running])
    assert "on 1 node" in cli("watch", "hpc", "--once").stdout

    def job(id):
        return ledger.job(f"hpc:{id}")

    it = job(failed)
    assert (it.state, it.exit_code, it.name, it.owner, it.queue) == (
        "failed",
        3,
        name,
        "root",
        "main",
    )
    assert (it.memory_bytes, it.walltime_seconds) == (50 << 20, 180)
    assert job(killed).cause == "signal"
    states = [job(id).state for id in (running, held, f"{array}_1", f"{array}_2")]
    assert states == ["running", "held", "waiting", "waiting"]
    [node] = ledger.site("hpc").nodes
    assert (node.name, node.state, node.cpus, node.memory) == ("localhost", "up", 16, 8000 << 20)

    head = ledger.port.head()
    assert cli.json("watch", "hpc", "--once")[0]["events"] == 0
    assert ledger.port.head() == head

    slurm.run("scancel", running)
    slurm.run("scontrol", "update", f"job={held}", "partition=closed")
    slurm.run("scontrol", "release", held)
    reach(CANCELLED=[running])
    time.sleep(1)  # A poll is dated to the second.
    ledger.watch_site("hpc", once=True)
    assert (job(running).state, job(held).state, job(held).queue) == (
        "cancelled",
        "waiting",
        "closed",
    )
    assert [each.state for each in ledger.attempts(f"hpc:{running}")] == ["cancelled"]


def test_a_name_cannot_pass_for_another_job(ledger, slurm, sbatch):
    name = "x\n999999|root|RUNNING\n"
    id = sbatch("true", "--hold", "-J", name)
    try:
        poll = ledger.watch_site("hpc", once=True)
    finally:
        slurm.run("scontrol", "update", f"job={id}", "name=plain")
    assert ledger.job(f"hpc:{id}").name == name
    assert not poll.rejected and "999999" not in {job.native_id for job in ledger.jobs()}


def test_a_requeued_job_stays_one_job(ledger, slurm, sbatch, reach, eventually):
    id = sbatch("sleep 100")
    reach(RUNNING=[id])
    for attempt in (1, 2):
        ledger.watch_site("hpc", once=True)
        began = ledger.job(f"hpc:{id}").started_at.timestamp()
        eventually(lambda began=began: ledger.port.now() / 1e6 > began + 1)
        slurm.run("scontrol", "requeue", id)
        reach(PENDING=[id])
        ledger.watch_site("hpc", once=True)
        assert ledger.job(f"hpc:{id}").state == "waiting"
        assert [each.state for each in ledger.attempts(f"hpc:{id}")] == ["failed"] * attempt
        if attempt == 1:
            time.sleep(2)  # A node refuses a job in the second in which it killed it.
            slurm.run("scontrol", "update", f"job={id}", "starttime=now")
            reach(RUNNING=[id])


@pytest.mark.parametrize("order", [("watch", "import"), ("import", "watch")])
def test_it_merges_with_an_import(ledger, slurm, sbatch, reach, workdir, order):
    """The file has the scheduler's own times. `test_watch_accounting.py` has a real `sacct`."""
    id = sbatch("exit 3")
    reach(FAILED=[id])
    row = slurm.run("env", "SLURM_TIME_FORMAT=%s", "squeue", "-htall", "-j", id, "-o%i|%T|%V|%S|%e")
    (workdir / "sacct").write_text(f"ExitCode|JobID|State|Submit|Start|End\n3:0|{row}")
    for step in order:
        if step == "watch":
            ledger.watch_site("hpc", once=True)
        else:
            ledger.import_history("sacct", site="hpc")
    job = ledger.job(f"hpc:{id}")
    assert (job.state, job.exit_code, job.owner) == ("failed", 3, "root")
    assert len(ledger.attempts(job.id)) == 1
    assert [each.id for each in ledger.jobs() if each.native_id == id] == [job.id]


def test_an_outage_changes_nothing(ledger, slurm, sbatch, reach, eventually):
    id = sbatch("sleep 100")
    reach(RUNNING=[id])
    with watching(ledger, options={"lost_after": "0.1s", "timeout": "1s"}) as (polls, problems):
        eventually(lambda: polls)
        head = ledger.port.head()
        slurm.stop("slurmctld")
        eventually(lambda: problems)
        with pytest.raises(Refused, match="gave no answer"):
            ledger.watch_site("hpc", once=True, options={"timeout": "1s"})
        slurm.start_controller()
        before = len(polls)
        eventually(lambda: len(polls) > before + 3)
        assert ledger.port.head() == head
    assert ledger.job(f"hpc:{id}").state == "running"
    assert [(each.file, each.state) for each in ledger.imports()] == [("watch", "finished")]


def test_our_own_jobs_are_not_recorded_twice(ledger, slurm, sbatch, workdir, eventually):
    ledger.add_site("hpc", executor="slurm", scratch=str(workdir), options={"poll": "0.2s"})
    with watching(ledger) as (polls, problems):
        eventually(lambda: polls)
        before, theirs = set(slurm.jobs()), sbatch("true")
        ledger.submit(JobSpec(command=["true"], site="hpc"))
        ledger.submit(JobSpec(command=["true"], site="hpc", array="1-3"))
        ledger.work(site="hpc", until_idle=True)
        seen = len(polls)
        eventually(lambda: len(polls) > seen + 1)
    ours = set(slurm.jobs()) - before - {theirs}
    assert len(ours) == 4 and not problems
    assert {ledger.job(f"hpc:{id}").name for id in ours}.isdisjoint(dict(slurm.jobs().values()))
    assert ledger.job(f"hpc:{theirs}").name == "wrap"
    assert not list(ledger.audit(type="job.retracted"))


def test_it_goes_through_ssh_until_it_is_stopped(cli, ledger, sshd, sbatch, monkeypatch):
    id = sbatch("true", "--hold")
    monkeypatch.delenv("SLURM_CONF")
    options = [f"--option={key}={value}" for key, value in sshd.options.items()]
    process = cli.start("watch", "hpc", "--json", *options, stdout=subprocess.PIPE)
    assert json.loads(process.stdout.readline())["events"]
    process.send_signal(signal.SIGTERM)
    assert process.wait(20) == 0
    assert ledger.job(f"hpc:{id}").state == "held"


def test_what_cannot_be_watched_is_refused(ledger, slurm):
    with pytest.raises(Refused, match="not through Slurm or PBS"):
        ledger.watch_site("local", once=True)
    with pytest.raises(BadInput, match="above 0"):
        ledger.watch_site("hpc", interval="0s")
    ledger.add_site("hpc", executor="slurm")
    with pytest.raises(BadInput, match="as slurm, and not as pbs"):
        ledger.watch_site("hpc", once=True, scheduler="pbs")


def test_a_change_in_the_second_of_the_last_poll_is_not_lost(
    ledger, slurm, sbatch, eventually, monkeypatch
):
    id = sbatch("true", "--hold", "-p", "closed")
    clock = [(int(time.time()) + 1) * 1_000_000]
    monkeypatch.setattr("jobledger.adapters.watching.watcher._clock", lambda _: clock[0])
    with watching(ledger) as (polls, _):
        eventually(lambda: polls)
        assert ledger.job(f"hpc:{id}").state == "held"
        slurm.run("scontrol", "release", id)
        before = len(polls)
        eventually(lambda: len(polls) > before + 2)
        clock[0] += 1_000_000
        eventually(lambda: ledger.job(f"hpc:{id}").state == "waiting")
