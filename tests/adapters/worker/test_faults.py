"""Workers that die or stall, and a database that does."""

import os
import signal
from collections import Counter
from pathlib import Path

import psutil
import pytest

from jobledger import JobSpec, Ledger, Unreachable
from tests.adapters.executors.probe import Probe, is_alive

QUICK_LEASES = {"stall_after": 2, "lost_after": 1, "backoff": 0}


def test_after_kill_9_orphans_are_stopped_and_only_repeatable_jobs_are_retried(
    ledger, cli, probe, workdir, eventually, monkeypatch
):
    ledger.set_policy(**QUICK_LEASES)
    once = Probe(workdir, "once")
    Path("daemon.sh").write_text(f"trap '' TERM; {probe.command}")
    command = ledger.submit(JobSpec(command="setsid -w env -i /bin/sh daemon.sh; true"))
    function = ledger.submit(JobSpec(function="os:system", args=[probe.command]))
    careful = ledger.submit(JobSpec(command=once.command, never_twice=True))
    worker = cli.start("worker", "--slots", 3)
    eventually(lambda: len(probe.runs()) == 2 and once.runs())
    family = psutil.Process(worker.pid).children(recursive=True)
    worker.kill()
    eventually(lambda: not any(is_alive(process.pid) for process in family))
    probe.open()
    once.open()
    # From another home, only the lease can tell that the first worker is dead.
    monkeypatch.setenv("JOBLEDGER_HOME", str(workdir / "elsewhere"))
    cli("worker", "--until-idle")
    for job in (command, function):
        assert [each.cause for each in ledger.attempts(job.id)] == ["lost", None]
        assert "job.stalled" in [event.type for event in ledger.history(job.id)]
    assert (ledger.job(careful.id).state, ledger.job(careful.id).cause) == ("failed", "lost")
    assert len(once.runs()) == 1


def test_the_next_worker_on_the_machine_clears_up_without_waiting_for_the_lease(
    ledger, cli, probe, eventually
):
    ledger.set_policy(stall_after=3600, backoff=0)
    job = ledger.submit(JobSpec(command=f"[ $JOBLEDGER_ATTEMPT = 2 ] || {{ {probe.command}; }}"))
    worker = cli.start("worker")
    eventually(probe.runs)
    [guardian] = (p for p in psutil.Process(worker.pid).children() if "guardian" in p.cmdline())
    guardian.kill()
    worker.kill()
    worker.wait()
    assert probe.alive()
    ledger.work(until_idle=True)
    assert not probe.alive()
    assert [each.cause for each in ledger.attempts(job.id)] == ["lost", None]


def test_a_stalled_worker_that_wakes_after_its_job_moved_on_stops_its_copy(
    ledger, cli, probe, eventually
):
    ledger.set_policy(**QUICK_LEASES)
    job = ledger.submit(JobSpec(command=f"[ $JOBLEDGER_ATTEMPT != 1 ] || {{ {probe.command}; }}"))
    sleeper = cli.start("worker")
    eventually(lambda: probe.runs() and ledger.job(job.id).state == "running")
    sleeper.send_signal(signal.SIGSTOP)
    ledger.work(until_idle=True)
    assert ledger.job(job.id).state == "succeeded"
    assert probe.alive()
    sleeper.send_signal(signal.SIGCONT)
    eventually(lambda: not probe.alive())
    later = ledger.submit(JobSpec(function="os:getppid"))
    ledger.wait(later.id, timeout=60)
    assert ledger.result(later.id) == sleeper.pid
    assert [each.cause for each in ledger.attempts(job.id)] == ["lost", None]


@pytest.mark.parametrize("is_committed", [True, False], ids=["answer", "request"])
def test_a_lost_sync_strands_nothing_and_runs_nothing_twice(
    ledger, intercepted_worker, is_committed
):
    ledger.set_policy(infrastructure_retries=0)
    ledger.submit_many(
        JobSpec(command=f"echo {n} | tee -a marks", never_twice=n % 3 == 0) for n in range(12)
    )
    lost = Counter()

    def intercept(sync, request):
        # Every report meets the fault once, and so does every other claim.
        if not lost[request.batch] and (request.reports or request.batch % 2):
            lost[request.batch] += 1
            if request.batch % 5:
                if is_committed:
                    sync(request)
                raise Unreachable("the connection was lost")
        return sync(request)

    intercepted_worker(intercept, slots=4).run(until_idle=True)
    assert ledger.counts() == {"succeeded": 12}
    assert sorted(map(int, Path("marks").read_text().split())) == list(range(12))
    assert [int(ledger.logs(job.id)) for job in ledger.jobs()] == list(range(12))
    assert not list(ledger.audit(type="job.report-refused"))
    assert bool(list(ledger.audit(type="job.returned"))) == is_committed


def test_postgresql_crashing_during_claims_and_reports_loses_and_repeats_nothing(
    private_cli, workdir, eventually
):
    marks, count = workdir / "marks", 300
    marks.touch()
    with Ledger.open() as ledger:
        ledger.submit_many(
            JobSpec(
                command=f"until [ -e gate{n // 100} ]; do sleep 0.02; done; echo {n} >> marks",
                outputs=["gate0"] if n % 10 == 0 else [],
            )
            for n in range(count)
        )
    workers = [private_cli.start("worker", "--slots", 2, "--until-idle") for _ in range(2)]
    for round in range(3):
        [status] = eventually(lambda: running(private_cli))
        (workdir / f"gate{round}").touch()
        eventually(lambda done=round * 100 + 20: len(marks.read_text().split()) > done, seconds=60)
        if round < 2:
            os.kill(status["pid"], signal.SIGQUIT)
            eventually(lambda pid=status["pid"]: not is_alive(pid))
    assert [worker.wait(120) for worker in workers] == [0, 0]
    assert sorted(map(int, marks.read_text().split())) == list(range(count))
    with Ledger.open() as ledger:
        assert ledger.counts() == {"succeeded": count}
        assert ledger.rebuild().differences == 0


def running(cli):
    return [status for status in cli.json("db status", status=None) if status["running"]]
