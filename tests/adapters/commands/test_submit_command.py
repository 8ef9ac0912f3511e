import os

import pytest

from tests.conftest import both_ways


def test_submit_prints_the_id_and_says_that_no_worker_is_alive(cli):
    done = cli("submit", "--", "true")
    assert done.stdout == "1\n"
    assert "No worker is alive" in done.stderr


def test_submit_names_the_site_that_has_no_worker(cli, ledger, eventually):
    ledger.add_site("box")
    cli.start("worker")
    eventually(ledger.port.workers)
    said = cli("submit", "--site", "box", "--", "true").stderr
    assert said.endswith("Start one: jobledger worker --site box\n")


@both_ways
def test_with_a_worker_alive_submit_says_nothing(cli, ledger, eventually):
    ledger.set_policy(retries=0)
    cli.start("worker")
    eventually(ledger.port.workers)
    assert cli("submit", "--", "echo", "hi").stderr == ""
    assert cli("logs", "-f", 1).stdout == "hi\n"


@both_ways
def test_a_job_that_fails_sanity_is_recorded_with_every_problem(cli, ledger):
    done = cli("submit", "--cpus", 0, "--input", "absent.txt", "--", "true", status=1)
    assert done.stdout == "1\n"
    assert "cpus must be 1 or more" in done.stderr
    assert "absent.txt does not exist" in done.stderr
    assert ledger.job(1).cause == "sanity"


def test_one_unreadable_file_stores_nothing_and_names_the_line_and_remedy(cli, ledger, workdir):
    (workdir / "good.yaml").write_text("command: [echo]\n")
    (workdir / "bad.yaml").write_text("- command: [echo]\n- command: [echo]\n  memory: 4\n")
    done = cli("submit", "good.yaml", "bad.yaml", status=2)
    assert "bad.yaml:3: memory: '4' is not a size: write a number and a unit" in done.stderr
    assert ledger.count() == 0


def test_options_replace_a_files_values_and_add_to_its_collections(cli, workdir):
    (workdir / "job.yaml").write_text("{command: [echo], cpus: 4, env: {A: a}, outputs: a.txt}")
    cli("submit", "--cpus", 1, "--env", "B=b=c", "--output", "b.txt", "job.yaml")
    [job] = cli.json("show", 1)
    assert job["cpus"] == 1
    assert job["spec"]["env"] == {"A": "a", "B": "b=c"}
    assert job["spec"]["outputs"] == ["a.txt", "b.txt"]


@both_ways
def test_a_dry_run_checks_and_stores_nothing(cli, ledger, workdir):
    ledger.set_policy(retries=0)
    head = ledger.port.head()
    (workdir / "in.txt").write_text("x")
    assert cli("submit", "--dry-run", "--input", "in.txt", "--", "true").stdout.endswith("pass\n")
    [job] = cli.json("run", "--dry-run", "--input", "absent", "--", "true", status=1)
    assert (job["id"], job["cause"]) == (None, "sanity")
    assert (ledger.port.head(), ledger.port.sandboxes()) == (head, [])


@both_ways
def test_a_key_gives_the_same_job_and_refuses_another_spec(cli, ledger):
    assert [cli("submit", "--key", "k", "--", "true").stdout for _ in range(2)] == ["1\n"] * 2
    assert "use another key" in cli("submit", "--key", "k", "--", "false", status=1).stderr
    assert ledger.count() == 1


@pytest.mark.parametrize("scheduler", ["sbatch", "qsub"])
def test_a_script_needs_a_site_where_there_is_a_scheduler(cli, ledger, workdir, scheduler):
    (workdir / scheduler).touch(0o755)
    (workdir / "job.sh").write_text("#!/bin/sh\n#SBATCH -J fit\ntrue\n")
    env = os.environ | {"PATH": f"{workdir}:{os.environ['PATH']}"}
    for command in ("submit", "run"):
        assert "--site local" in cli(command, "job.sh", env=env, status=2).stderr
    assert cli("submit", "--site", "local", "job.sh", env=env).stdout == "1\n"
    ledger.set_policy(default_site="local")
    assert cli("submit", "job.sh", env=env).stdout == "2\n"


def test_inspect_needs_no_database_and_no_input_files(private_cli, workdir):
    (workdir / "a.yaml").write_text("{command: [fit], array: 1-3, memory: 1kb, inputs: absent}")
    [found] = private_cli.json("inspect", "a.yaml")
    [job] = found["jobs"]
    assert (found["format"], found["warnings"]) == ("native", [])
    assert (job["command"], job["count"], job["input_sandbox"]) == (["fit"], 3, ["absent"])
    assert (job["name"], job["input_data"], job["roles"]) == (None, [], {})
    wanted = {"cpus": 1, "memory_bytes": 1024, "gpus": 0, "walltime_seconds": None}
    assert job["resources"] == wanted
    assert not os.path.exists(os.environ["JOBLEDGER_HOME"])
