"""What scripts rely on: exit statuses, JSON keys, CSV, and pipes."""

import csv
import os
import re
import subprocess
import sys

import click
import pytest

from jobledger import JobSpec
from jobledger.cli import main
from tests.conftest import both_ways

JOB_KEYS = {
    *("id", "name", "state", "owner", "site", "attempt", "cause", "exit_code", "native_id"),
    *("submitted_at", "started_at", "ended_at"),
}
EVENT_KEYS = {
    *("position", "stream", "version", "type", "occurred_at", "recorded_at", "actor"),
    *("caused_by", "attempt", "data"),
}
UTC_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z")


def leaves(group):
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        yield from leaves(command) if isinstance(command, click.Group) else [command]


def options(command):
    return {name for parameter in command.params for name in parameter.opts}


def test_every_command_has_help_and_takes_json_and_db():
    for command in leaves(main):
        assert command.help
        assert {"--json", "--db"} <= options(command), command.name


def test_a_groups_help_cuts_no_summary_short(cli):
    assert "until it is resumed." in " ".join(cli("experiment", "--help").stdout.split())


def test_lists_take_csv_and_selecting_commands_share_their_filters():
    names = "state owner group account project queue site name label cause since until"
    for command in leaves(main):
        if command.name in ("list", "history", "audit", "outputs"):
            assert "--csv" in options(command)
    for name in ("list", "wait", "cancel", "hold", "release", "rerun"):
        assert {f"--{each}" for each in names.split()} <= options(main.get_command(None, name))


@both_ways
def test_json_has_the_documented_keys_and_units(cli):
    [ran] = cli.json("run", "--memory", "1gb", "--walltime", "90m", "--", "true")
    [submitted] = cli.json("submit", "--", "true")
    for job in (ran, submitted, *cli.json("list"), *cli.json("show", 1), *cli.json("wait", 1)):
        assert job.keys() >= JOB_KEYS
        assert UTC_TIME.fullmatch(job["submitted_at"])
    assert (ran["id"], ran["state"], ran["exit_code"]) == ("1", "succeeded", 0)
    assert (ran["memory_bytes"], ran["walltime_seconds"]) == (1 << 30, 5400)
    assert submitted["started_at"] is submitted["cause"] is submitted["native_id"] is None

    history, audit = cli.json("history", 1), cli.json("audit")
    assert all(event.keys() == EVENT_KEYS for event in history + audit)
    assert [event["position"] for event in audit] == list(range(1, len(audit) + 1))
    assert history == [event for event in audit if event["stream"] == "job-1"]

    [why] = cli.json("why", 2)
    assert (why["id"], why["state"]) == ("2", "waiting")
    assert [(r["code"], bool(r["message"])) for r in why["reasons"]] == [("no-worker", True)]
    [replay] = cli.json("replay", "--rebuild")
    assert (replay["events"], replay["position"]) == (len(audit), len(audit))
    assert (replay["jobs"], replay["differences"]) == ({"waiting": 1, "succeeded": 1}, 0)
    [site] = cli.json("site show", "local")
    assert (site["name"], site["state"], site["nodes"]) == ("local", "open", [])


@pytest.mark.parametrize(
    ("line", "status", "said"),
    [
        ("show 99", 1, "there is no job 99"),
        ("cancel 99", 1, "there is no job 99"),
        ("site show mars", 1, "jobledger site list"),
        ("db stop", 1, "not Jobledger's to stop"),
        ("show x", 2, "not a job id"),
        ("cancel", 2, "by id or by filter"),
        ("submit echo hi", 2, "put -- before a command"),
        ("submit --memory 4_0 -- true", 2, "--memory: '4_0' is not a size"),
        ("submit --start-after soon -- true", 2, "--start-after: 'soon' is not a time"),
        ("list --state done", 2, "choose from submitted"),
        ("list --json --csv", 2, "choose --json or --csv"),
        ("list --name \udcff", 2, "not valid"),
        ("submit --dry-run --json -- \udcff", 2, "not valid"),
        ("policy set retrys=1", 2, "no setting 'retrys'"),
        ("policy set backoff.max=10m", 2, "no setting 'backoff.max'"),
    ],
)
def test_an_error_has_its_status_and_goes_to_stderr(cli, ledger, line, status, said):
    ledger.set_policy(retries=0)
    done = cli(*line.split(), status=status)
    assert said in done.stderr
    assert done.stdout == ""


def test_a_ledger_that_cannot_be_reached_is_status_3(cli, workdir):
    nowhere = f"postgresql:///none?host={workdir}"
    assert "cannot reach the ledger" in cli("list", "--db", nowhere, status=3).stderr
    assert "cannot reach the ledger" in cli("--db", nowhere, "show", 1, status=3).stderr


def test_an_empty_database_reads_as_an_empty_ledger(cli):
    assert cli.json("list") == []
    assert "no jobs yet" in cli("list").stderr


def test_csv_has_every_row_and_no_formula(cli, ledger):
    names = ["=1+1", "+x", "-x", " @x", 'a,"b"', *["plain"] * 30]
    ledger.submit_many(JobSpec(command=["true"], name=name) for name in names)
    rows = list(csv.DictReader(cli("list", "--csv").stdout.splitlines()))
    assert [row["name"] for row in rows] == ["'=1+1", "'+x", "'-x", "' @x", *names[4:]]
    assert rows[0].keys() >= JOB_KEYS


@pytest.mark.parametrize("line", ["list --json", "audit --csv"])
@both_ways
def test_a_pipe_that_closes_gives_no_traceback(cli, ledger, line):
    ledger.submit(JobSpec(command=["true"], array="1-2000"))
    process = cli.start(*line.split(), stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    assert process.stdout.readline()
    process.stdout.close()
    assert (process.stderr.read(), process.wait()) == (b"", 141)


@pytest.mark.parametrize("line", ["--help", "list", "show 1", "history 1"])
def test_quick_commands_import_no_heavy_library(cli, ledger, line):
    ledger.submit(JobSpec(command=["échō"], name="解析" * 30))
    said = cli(*line.split(), env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    imported = {row.rpartition("|")[2].strip().partition(".")[0] for row in said.splitlines()}
    assert "click" in imported
    assert not imported & {"pydantic", "eventsourcing", "rich", "ruamel", "lark"}
    assert line != "--help" or "psycopg" not in imported


def test_completion_offers_commands_and_options(cli):
    script = cli("completion", "bash").stdout
    assert subprocess.run(["bash", "-n"], input=script, text=True).returncode == 0
    program = "from jobledger.cli import main; main(prog_name='jobledger')"
    for words, offered in {"hi": "history", "list --sta": "--state"}.items():
        env = os.environ | {
            "_JOBLEDGER_COMPLETE": "bash_complete",
            "COMP_WORDS": f"jobledger {words}",
            "COMP_CWORD": str(len(words.split())),
        }
        said = subprocess.check_output([sys.executable, "-c", program], env=env, text=True)
        assert said.split() == [f"plain,{offered}"]
