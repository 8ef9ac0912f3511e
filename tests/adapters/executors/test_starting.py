"""Where a job starts, with which variables, and what is said when it cannot."""

import os
from pathlib import Path

from jobledger import JobSpec


def test_a_job_that_fails_before_it_starts_has_a_cause_and_a_message(ledger, run):
    Path("plain").write_text("echo hi\n")
    Path("orphan").write_text("#!/no/such/shell\n")
    Path("orphan").chmod(0o755)
    cases = [
        ({"command": ["no-such-program"]}, "exit-code", 127, "no-such-program: command not found"),
        ({"command": ["./plain"]}, "exit-code", 126, "Permission denied"),
        ({"command": ["./orphan"]}, "exit-code", 127, "interpreter is missing"),
        ({"command": "true", "chdir": "nowhere"}, "staging", None, "nowhere"),
        ({"function": "os:getpid", "chdir": "nowhere"}, "staging", None, "nowhere"),
        ({"command": "true", "stdin": "absent"}, "staging", None, "absent"),
        ({"command": "true", "secrets": "TOKEN"}, "staging", None, "JOBLEDGER_SECRET_TOKEN"),
        ({"function": "no_such_module:f"}, "exit-code", 1, "no_such_module"),
    ]
    *ids, last = run(*(case[0] for case in cases), {"command": "echo fine"}, slots=1)
    for id, (_, cause, exit_code, words) in zip(ids, cases, strict=True):
        job = ledger.job(id)
        assert (job.state, job.cause, job.exit_code) == ("failed", cause, exit_code)
        assert words in job.message
    assert (ledger.logs(last), ledger.logs(last, stream="stderr")) == (b"fine\n", b"")


def test_a_job_gets_the_submitters_directory_and_path(ledger, workdir, monkeypatch):
    (workdir / "bin").mkdir()
    (workdir / "bin/mine").write_text("#!/bin/sh\npwd\n")
    (workdir / "bin/mine").chmod(0o755)
    with monkeypatch.context() as submitter:
        submitter.setenv("PATH", f"{workdir}/bin:{os.environ['PATH']}")
        here = ledger.submit(JobSpec(command=["mine"]))
        below = ledger.submit(JobSpec(command=["mine"], chdir="bin"))
    monkeypatch.chdir("/")
    ledger.work(until_idle=True)
    assert ledger.logs(here.id).decode() == f"{workdir}\n"
    assert ledger.logs(below.id).decode() == f"{workdir}/bin\n"


def test_a_command_starts_with_default_signals_and_only_its_three_streams(ledger, run):
    pipe, descriptors = run({"command": "yes | head -1"}, {"command": "ls /proc/$$/fd; true"})
    assert ledger.logs(pipe, stream="stderr") == b""
    assert ledger.logs(descriptors).split() == [b"0", b"1", b"2"]


def test_secrets_reach_only_the_jobs_that_name_them(ledger, run, monkeypatch):
    monkeypatch.setenv("JOBLEDGER_SECRET_ONE", "first-secret")
    secrets = Path(os.environ["JOBLEDGER_HOME"], "secrets")
    secrets.mkdir(parents=True)
    (secrets / "TWO").write_text("second-secret\n")
    _, command, _, function = run(
        {"command": 'echo "$ONE $TWO" > seen', "secrets": ["ONE", "TWO"]},
        {"command": "env"},
        {"function": "os:system", "args": ["echo $ONE >> seen"], "secrets": "ONE"},
        {"function": "os:system", "args": ["env"]},
        slots=1,
    )
    assert Path("seen").read_text() == "first-secret second-secret\nfirst-secret\n"
    said = f"{ledger.logs(command)} {ledger.logs(function)} {list(ledger.audit())}"
    assert "first-secret" not in said
    assert "second-secret" not in said


def test_a_secret_that_is_not_text_fails_its_job_and_not_the_worker(ledger, run, monkeypatch):
    monkeypatch.setenv("JOBLEDGER_SECRET_KEY", "caf\udce9")
    [id] = run({"command": "true", "secrets": "KEY"})
    assert ledger.job(id).cause == "staging"


def test_a_job_never_gets_the_ledgers_credentials(ledger, run, monkeypatch):
    monkeypatch.setenv("PGPASSWORD", "not-for-jobs")
    monkeypatch.setenv("JOBLEDGER_TOKEN", "not-for-jobs")
    ids = run(
        {"command": "env"},
        {"command": "env", "inherit_env": "*"},
        {"function": "os:system", "args": ["env"], "inherit_env": "*"},
    )
    for id in ids:
        names = {line.partition("=")[0] for line in ledger.logs(id).decode().splitlines()}
        assert "JOBLEDGER_JOB_ID" in names
        assert not names & {"JOBLEDGER_DB", "JOBLEDGER_TOKEN", "PGPASSWORD"}


def test_jobs_run_on_a_python_that_was_built_for_an_old_libc(ledger, run, monkeypatch):
    monkeypatch.delattr(os, "memfd_create", raising=False)
    command, function = run({"command": "echo hi"}, {"function": "math:factorial", "args": [5]})
    assert (ledger.logs(command), ledger.result(function)) == (b"hi\n", 120)
