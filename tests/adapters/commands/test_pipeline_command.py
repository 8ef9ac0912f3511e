"""`pipeline` and `model`, as they are typed."""

import pytest

from tests.conftest import both_ways

PIPELINE = """\
name: wine
parameters: {score: 0.9}
steps:
  fit:
    command: echo '{"score":' ${{ parameters.score }} '}' > report.json
    property_files: {report: report.json}
  check:
    command: test -e ready || { echo not ready >&2; exit 3; }
    after: fit
  good:
    if: steps.fit.files.report.score > 0.8
    after: check
    then:
      publish: {register: {group: wine}}
    else:
      give-up: {fail: too poor}
"""


@pytest.fixture(autouse=True)
def _file(workdir):
    (workdir / "p.yaml").write_text(PIPELINE)


def states(cli):
    [shown] = cli.json("pipeline show", 1)
    return {step["name"]: (step["state"], step["job"]) for step in shown["steps"]}


@both_ways
def test_a_failure_is_shown_and_a_retry_goes_on_from_it(cli, workdir, way):
    failed = cli("pipeline", "start", "p.yaml", "--wait", status=1)
    assert "check: " in failed.stderr and "not ready" in failed.stderr
    (workdir / "ready").touch()
    assert "succeeded" in cli("pipeline", "retry", 1, "--wait").stdout
    assert states(cli) == {
        "fit": ("succeeded", "1"),
        "check": ("succeeded", "3"),
        "good": ("succeeded", None),
        "publish": ("succeeded", None),
        "give-up": ("skipped", None),
    }
    assert "name a step with --from" in cli("pipeline", "retry", 1, status=1).stderr
    assert cli("pipeline", "retry", 1, "--from", "fit").stdout == "1\n"
    assert states(cli)["fit"] == ("running", "4")


def test_a_run_is_started_drawn_and_stopped(cli, ledger):
    started = cli("pipeline", "start", "p.yaml", "-p", "score=0.1")
    assert started.stdout == "1\n" and "warning: step fit" in started.stderr
    assert "score=0.1" in cli("pipeline", "show", 1).stdout
    assert cli("pipeline", "show", 1, "--format", "dot").stdout.startswith("digraph")
    assert cli("pipeline", "stop", 1, "--reason", "lunch").stdout == "Pipeline 1 is stopped.\n"
    assert ledger.job(1).state == "cancelled"
    assert cli("pipeline", "list", "--csv").stdout.splitlines()[1].startswith("1,wine,stopped,")


def test_what_is_wrong_is_named(cli, ledger):
    for arguments, status, said in [
        (("pipeline", "start", "p.yaml", "-p", "score=high"), 2, "p.yaml: "),
        (("pipeline", "start", "p.yaml", "-p", "score"), 2, "NAME=VALUE"),
        (("pipeline", "show", "x"), 2, "not a pipeline's id"),
        (("pipeline", "stop", 7), 1, "pipeline 7"),
        (("model", "approve", "wine", 1), 1, "no version 1 of 'wine'"),
    ]:
        assert said in cli(*arguments, status=status).stderr
    assert not ledger.pipelines()


def test_a_model_is_traced_approved_and_rejected(cli, ledger, workdir):
    (workdir / "ready").touch()
    ledger.start_pipeline("p.yaml").work()
    shown = cli("model", "show", "wine", 1).stdout
    assert "fit (Job, job 1)" in shown and "good (Condition): true" in shown
    before = ledger.port.head()
    assert "checked" in cli("model", "approve", "wine", 1, "--reason", "checked").stdout
    assert cli.json("model reject", "wine", 1)[0]["approval"] == "Rejected"
    [then] = cli.json("model list", "wine", "--position", before)
    assert then["approval"] == "PendingManualApproval"


def test_slots_without_wait_is_refused_and_starts_nothing(cli, ledger):
    for line in (("start", "p.yaml"), ("retry", 1)):
        assert "add --wait" in cli("pipeline", *line, "--slots", 1, status=2).stderr
    assert not ledger.pipelines()
