"""What other versions and set-ups of Slurm say, in the words of their source."""

import os
from contextlib import closing

import pytest

from jobledger.adapters.executors.batch.scheduler import Full, Request
from jobledger.adapters.executors.batch.settings import Settings
from jobledger.adapters.executors.batch.shell import Shell
from jobledger.adapters.executors.batch.slurm import Slurm
from jobledger.adapters.executors.local.dialects.file_pattern import fill_pattern
from jobledger.domain.errors import Refused

POLICY = (
    "Batch job submission failed: Job violates accounting/QOS policy (job submit limit, user's "
    "size and/or time limits)"
)


@pytest.fixture
def program(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")

    def write(name, code):
        (tmp_path / name).write_text(f"#!/bin/sh\n{code}\n")
        (tmp_path / name).chmod(0o755)

    return write


@pytest.fixture
def client(tmp_path):
    settings = Settings(bin=str(tmp_path))
    with closing(Shell(settings)) as shell:
        yield Slurm(shell, settings)


@pytest.mark.parametrize(
    ("status", "code", "signal"),
    [("768", 3, None), ("9", None, 9), ("3:0", 3, None), ("0:9", None, 9)],
)
def test_an_exit_code_is_read_as_printed_before_and_since_23_02(
    program, client, status, code, signal
):
    program("squeue", f"echo '7|FAILED|{status}|n1|NonZeroExitCode|jl-1'")
    ending = client.poll(["7"])["7"].state
    assert (ending.exit_code, ending.signal) == (code, signal)


def test_an_expedited_job_waits(program, client):
    program("squeue", "echo '7|EXPEDITING|0:0||None|jl-1'")
    assert client.poll(["7"])["7"].state == "queued"


@pytest.mark.parametrize(
    ("said", "error"),
    [
        (f"AssocGrpSubmitJobsLimit\n{POLICY}", Full),
        (f"QOSGrpSubmitJobsLimit\n{POLICY}", Full),
        (f"QOSMaxSubmitJobPerUserLimit\n{POLICY}", Full),
        ("Batch job submission failed: MaxJobCount limit reached", Full),
        (f"QOSMaxWallDurationPerJobLimit\n{POLICY}", Refused),
    ],
)
def test_only_a_limit_on_queued_jobs_is_waited_out(program, client, said, error):
    program("sbatch", f'echo "{said}" >&2; exit 1')
    with pytest.raises(error):
        client.submit(Request("jl-1", "/spool/logs/jl-1"), "true")


def test_a_login_scripts_filter_hides_no_job(program):
    program("ssh", 'for line; do :; done; SQUEUE_PARTITION=debug sh -c "$line"')
    program("squeue", """[ "$SQUEUE_PARTITION" ] || echo '7|RUNNING|0:0|n1|None|jl-1'""")
    settings = Settings(ssh="login")
    with closing(Shell(settings)) as shell:
        assert Slurm(shell, settings).poll(["7"])["7"].state == "running"


def test_each_run_of_a_job_can_name_its_own_file():
    env = dict.fromkeys(("NODEID", "PROCID", "JOB_USER", "JOB_NAME"), "0") | {"JOB_ID": "7"}
    env = {f"SLURM_{name}": value for name, value in env.items()} | {"SLURMD_NODENAME": "n1"}
    assert fill_pattern("%j.%2r %S", env) == "7.00 7-0"
    assert fill_pattern("%j.%2r %S", env | {"SLURM_RESTART_COUNT": "3"}) == "7.03 7-3"
