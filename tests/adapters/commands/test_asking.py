"""Commands that read the ledger, and those that manage it."""

import json
import os
import signal
import subprocess

from jobledger import JobSpec
from tests.conftest import both_ways


def ids(jobs):
    return [job["id"] for job in jobs]


@both_ways
def test_every_filter_selects(cli, ledger):
    marked = dict.fromkeys(("owner", "group", "account", "project", "queue"), "x")
    ledger.submit(JobSpec(command=["true"], name="fit_1", labels={"run": "6"}))
    second = ledger.submit(
        JobSpec(command=["true"], name="fit-2", site="local", labels={"run": "7"}, **marked)
    )
    ledger.submit(JobSpec(command=["true"], cpus=0))
    then = second.submitted_at.isoformat()
    for line, wanted in {
        **{f"--{name} x": "2" for name in marked},
        "--site local": "2",
        "--name fit_*": "1",
        "--label run": "1 2",
        "--label run=7 --state waiting,failed": "2",
        "--cause sanity": "3",
        f"--since {then}": "2 3",
        f"--until {then}": "1",
    }.items():
        assert ids(cli.json("list", *line.split())) == wanted.split(), line


@both_ways
def test_a_limit_means_the_newest_in_every_form(cli, ledger):
    ledger.submit_many(JobSpec(command=["true"], array=a) for a in (None, "1-3", None))
    assert ids(cli.json("list", "-n", 3)) == ["2[2]", "2[3]", "3"]
    assert cli.json("list", "-n", 3, "--state", "failed") == []
    assert cli.json("audit", "-n", 2) == cli.json("audit")[-2:]


@both_ways
def test_a_range_names_some_of_an_arrays_elements(cli, ledger):
    ledger.submit(JobSpec(command=["true"], array="1-9"))
    assert cli("cancel", "1[2-6:2,9]").stdout == "Cancelled 4 jobs: 1[2] 1[4] 1[6] 1[9]\n"
    assert "no job 1[10]" in cli("hold", "1[8,10]", status=1).stderr
    assert ids(cli.json("list", "--state", "held")) == ["1[8]"]


@both_ways
def test_the_past_can_be_shown_explained_and_replayed(cli, ledger):
    ledger.submit(JobSpec(command=["true"]))
    ledger.hold(1, reason="check it")
    held = ledger.history(1)[-1]
    ledger.cancel(1)
    assert cli.json("show", 1, "--as-of", held.occurred_at.isoformat())[0]["state"] == "held"
    assert "check it" in cli("why", 1, "--known-at", held.recorded_at.isoformat()).stdout
    assert cli.json("history", 1, "--position", held.position)[-1]["type"] == "job.held"
    assert cli.json("replay", "--position", held.position)[0]["jobs"] == {"held": 1}
    states = [step["state"] for step in cli.json("replay", "--job", 1)]
    assert states == ["submitted", "waiting", "held", "cancelled"]
    assert cli("why", 1).stdout.startswith("Job 1 was cancelled.")


@both_ways
def test_control_gives_a_result_for_each_job(cli, ledger):
    ledger.submit_many([JobSpec(command=["true"]), JobSpec(command=["true"], cpus=0)])
    results = cli.json("hold", 1, 2, "--reason", "later", status=1)
    assert [(each["id"], each["changed"]) for each in results] == [("1", True), ("2", False)]
    for command, state in {"release": "waiting", "cancel": "cancelled", "rerun": "waiting"}.items():
        assert cli.json(command, 1)[0]["state"] == state


@both_ways
def test_wait_fails_if_a_job_did_and_explains_a_wait_that_gets_nowhere(cli, ledger):
    ledger.submit(JobSpec(command=["false"]))
    assert "no worker is alive" in cli("wait", 1, "--timeout", "2.5s", status=1).stderr
    assert cli.json("worker", "--until-idle")[0]["ended"] == {"exit-code": 1}
    assert cli("wait", 1, status=1).stdout == "1 failed (exited with status 1)\n"


@both_ways
def test_outputs_are_listed_printed_and_never_overwritten_unasked(cli, ledger, workdir):
    (workdir / "in.txt").write_text("data")
    [sandbox] = cli.json("sandbox put", "in.txt")
    line = "cp in.txt out.txt; echo oops >&2"
    ledger.submit(JobSpec(command=line, inputs=[sandbox["name"]], outputs=["*out*", "absent"]))
    ledger.work(until_idle=True)
    assert [each["assigned"] for each in cli.json("sandbox list")] == [True]
    listed = [(file["name"], file["size"]) for file in cli.json("outputs", 1)]
    assert listed == [("out.txt", 4), ("absent", None)]
    assert cli("outputs", 1, "out.txt").stdout == "data"
    cli("outputs", 1, "--to", "got")
    assert (workdir / "got/out.txt").read_text() == "data"
    assert "--force" in cli("outputs", 1, "--to", "got", status=1).stderr
    assert cli.json("logs", 1) == [{"id": "1", "attempt": 1, "stdout": "", "stderr": "oops\n"}]


@both_ways
def test_audit_follows_new_events(cli, ledger):
    ledger.submit(JobSpec(command=["true"]))
    process = cli.start("audit", "--json", "-f", "-n", 1, "--job", 1, stdout=subprocess.PIPE)
    assert json.loads(process.stdout.readline())["type"] == "job.sanity-passed"
    ledger.cancel(1)
    assert json.loads(process.stdout.readline())["type"] == "job.cancelled"


@both_ways
def test_settings_take_units_and_each_change_is_an_event(cli):
    [policy] = cli.json("policy set", "backoff=2m", "max_sandbox_size=1kb", "dn_map.ops=/CN=Ops")
    assert (policy["backoff"], policy["max_sandbox_size"]) == (120, 1024)
    assert policy["dn_map"] == {"/CN=Ops": "ops"}
    assert cli.json("policy show") == [policy]
    cli("site", "set", "local", "--allow-owner", "ops")
    assert "ops" in cli.json("site list")[0]["owners"]
    types = [event["type"] for event in cli.json("audit")[-2:]]
    assert types == ["policy.changed", "site.owners-changed"]


@both_ways
def test_a_detached_worker_works_until_it_is_stopped(cli, ledger, eventually):
    [worker] = cli.json("worker", "--detach")
    try:
        job = ledger.submit(JobSpec(command=["true"]))
        assert ledger.wait(job.id, timeout=30)[0].state == "succeeded"
    finally:
        os.kill(worker["pid"], signal.SIGTERM)
    assert eventually(lambda: not ledger.port.workers())


def test_the_private_server_starts_on_first_use_and_stops(private_cli):
    assert private_cli.json("db status", status=3)[0]["running"] is False
    assert private_cli.json("db url")[0]["url"].startswith("postgresql://")
    assert private_cli.json("db status")[0]["events"] == 3
    assert private_cli("db", "psql", "-Atc", "SELECT count(*) FROM ledger_events").stdout == "3\n"
    assert private_cli.json("db stop") == [{"stopped": True}]
