"""How a worker starts and ends when it is asked to."""

import os
import signal
from pathlib import Path

from jobledger import JobSpec
from tests.adapters.executors.probe import is_alive


def test_sigterm_stops_claiming_and_lets_running_jobs_finish(ledger, cli, probe, eventually):
    running = ledger.submit(JobSpec(command=probe.command))
    worker = cli.start("worker", "--slots", 1, "--grace", "2m")
    eventually(probe.runs)
    queued = ledger.submit(JobSpec(command="true"))
    worker.terminate()
    probe.open()
    assert worker.wait(60) == 0
    assert ledger.job(running.id).state == "succeeded"
    assert ledger.job(queued.id).state == "waiting"
    assert not ledger.port.workers()


def test_a_job_that_outlasts_the_grace_time_is_preempted_and_retried(
    ledger, cli, probe, eventually
):
    ledger.set_policy(backoff=0)
    job = ledger.submit(JobSpec(command=f"echo begun; {probe.command}", retries=0))
    worker = cli.start("worker", "--grace", "1s")
    eventually(probe.runs)
    worker.terminate()
    assert worker.wait(60) == 0
    assert not probe.alive()
    assert ledger.logs(job.id, attempt=1) == b"begun\n"
    probe.open()
    ledger.work(until_idle=True)
    assert [each.cause for each in ledger.attempts(job.id)] == ["preempted", None]


def test_a_second_signal_cuts_the_grace_time_short(ledger, cli, probe, eventually):
    job = ledger.submit(JobSpec(command=probe.command))
    worker = cli.start("worker", "--grace", "1h")
    eventually(probe.runs)
    worker.send_signal(signal.SIGTERM)
    # Signals of one kind may merge, so the second is repeated until it has its effect.
    eventually(lambda: not probe.alive() or worker.send_signal(signal.SIGTERM))
    worker.wait(60)
    assert [each.cause for each in ledger.attempts(job.id)] == ["preempted"]


def test_until_idle_waits_for_retries_and_dependencies_but_not_for_held_jobs(ledger, cli):
    ledger.set_policy(backoff=0.5)
    flaky = ledger.submit(JobSpec(command="[ $JOBLEDGER_ATTEMPT = 2 ]", retries=1))
    ledger.submit(JobSpec(command="true", after=flaky.id))
    ledger.submit(JobSpec(command="true", hold=True))
    [summary] = cli.json("worker", "--until-idle")
    assert summary["ended"] == {"exit-code": 1, "succeeded": 2}
    assert ledger.counts() == {"succeeded": 2, "held": 1}
    assert not list(Path(os.environ["JOBLEDGER_HOME"]).glob("workers/*/*"))


def test_a_detached_worker_goes_on_after_its_command_returns(ledger, cli, eventually):
    pid = int(cli("worker", "--detach").stdout)
    try:
        assert os.getsid(pid) == pid
        job = ledger.submit(JobSpec(command="true"))
        assert ledger.wait(job.id, timeout=60)[0].state == "succeeded"
    finally:
        os.kill(pid, signal.SIGTERM)
    eventually(lambda: not is_alive(pid))
    assert not ledger.port.workers()


def test_a_detached_worker_that_cannot_join_says_so(cli):
    assert "nowhere" in cli("worker", "--detach", "--site", "nowhere", status=1).stderr
