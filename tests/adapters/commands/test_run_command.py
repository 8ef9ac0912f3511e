import json
import signal
import subprocess

import psutil
import pytest

from jobledger import JobSpec
from tests.conftest import both_ways


@both_ways
def test_run_shows_each_stream_and_leaves_other_jobs_alone(cli, ledger):
    ledger.submit(JobSpec(command=["true"]))
    done = cli("run", "--", "sh", "-c", "echo out; echo err >&2")
    assert (done.stdout, done.stderr) == ("out\n", "err\n")
    assert [job.state for job in ledger.jobs()] == ["waiting", "succeeded"]


@pytest.mark.parametrize(
    ("arguments", "status", "said"),
    [
        (["--", "sh", "-c", "exit 7"], 7, "exited with status 7"),
        (["--", "sh", "-c", "kill -9 $$"], 137, "killed by signal 9"),
        (["--", "./absent"], 127, "command not found"),
        (["--walltime", "0.2s", "--", "sleep", "60"], 1, "walltime"),
        (["--input", "absent", "--", "true"], 1, "does not exist"),
    ],
)
def test_run_exits_as_its_job_did(cli, arguments, status, said):
    assert said in cli("run", *arguments, status=status).stderr


def test_run_warns_of_a_declared_output_that_was_not_made(cli):
    done = cli("run", "--output", "made", "--output", "absent", "--", "touch", "made")
    assert done.stderr == "warning: job 1: the output absent: the job did not make it\n"


def test_run_says_why_it_waits_for_a_retry(cli, ledger):
    ledger.set_policy(backoff=60)
    run = cli.start("run", "--retries", 1, "--", "false", stderr=subprocess.PIPE)
    assert b"failed (exited with status 1), and the retry is due" in run.stderr.readline()


@both_ways
def test_with_json_the_jobs_output_goes_to_stderr(cli):
    script = "echo n$JOBLEDGER_ARRAY_INDEX"
    done = cli("run", "--json", "--array", "1-3", "--", "sh", "-c", script)
    assert [json.loads(line)["id"] for line in done.stdout.splitlines()] == ["1[1]", "1[2]", "1[3]"]
    assert done.stderr == "n1\nn2\nn3\n"


@pytest.mark.parametrize("need", ["--cpus=100000", "--memory=1pb", "--gpus=1000"])
def test_a_job_that_can_never_fit_is_refused_at_once(cli, ledger, need):
    assert "can never run on this machine" in cli("run", need, "--", "true", status=1).stderr
    assert ledger.count() == 0


@both_ways
def test_ctrl_c_cancels_the_job_and_ends_its_process(cli, ledger):
    process = cli.start(
        *("run", "--", "sh", "-c", "echo $$; exec sleep 600"),
        stdout=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    pid = int(process.stdout.readline())
    process.send_signal(signal.SIGINT)
    assert process.wait(30) == 130
    assert ledger.job(1).state == "cancelled"
    assert not psutil.pid_exists(pid)


def test_the_demo_runs_real_jobs_and_leaves_the_users_ledger_alone(cli, ledger):
    done = cli("demo", "--json")
    jobs = [json.loads(line) for line in done.stdout.splitlines()]
    assert [(job["state"], job["cause"], job["attempt"]) for job in jobs] == [
        ("succeeded", None, 1),
        ("failed", "sanity", 0),
        ("succeeded", None, 2),
    ]
    assert "mean 20.5" in done.stderr
    assert ledger.count() == 0
