"""Cleaning as an operator meets it, and what users are told afterwards."""

import time

import pytest

from jobledger import BadInput, JobSpec, Ledger, Removed
from jobledger.adapters.worker import following
from jobledger.engine.retention import service
from tests.conftest import both_ways
from tests.engine.retention.conftest import finish


@both_ways
def test_from_a_dry_run_to_a_restore(ledger, cli, workdir, a_day_passes, server):
    (workdir / "in").write_text("data")
    ledger.submit(JobSpec(command="tee out < in; echo oh >&2; exit 1", inputs="in", outputs="out"))
    ledger.submit(JobSpec(function="operator:mul", args=["x", 5000]))
    ledger.work(until_idle=True)
    then = ledger.port.head()
    a_day_passes()
    said = cli("clean", "--dry-run", "keep_output=0s").stdout
    assert "Would remove the output of 2 jobs: 1, 2\nWould free 4.892 KiB in 3 files." in said
    set = cli("policy", "set", "keep_output=0s", "keep_rerun_sandboxes=0s", "--reason", "no room")
    assert "in an hour" in set.stderr
    said = cli("clean").stdout
    assert "no room" in said and "Removed the sandboxes of 1 job: 1" in said
    assert "Still needed: 0 B" in said

    gone = f"under the policy that {ledger.history(1)[-1].actor} set (keep_"
    for line in ("logs 1", "outputs 1 out", "rerun 1"):
        assert gone in cli(*line.split(), status=1).stderr
    assert gone in cli("outputs", 1).stdout
    assert gone in ledger.why(1, position=then).reasons[-1].message
    for read in (lambda: ledger.result(2), lambda: ledger.output(1, "out")):
        with pytest.raises(Removed):
            read()
    assert ledger.verify().ok
    ledger.export("all")
    with Ledger.open(url := server.create()) as restored:
        restored.restore("all")
        assert restored.why(1) == ledger.why(1)
        assert restored.clean().job_output.count == 0
    server.drop(url)


def test_verify_still_misses_a_file_that_came_after_a_removal(ledger, submit, worker, clean, sql):
    submit(), worker.claim(), finish(worker, "1", b"one", "exit-code"), clean(keep_output=0)
    ledger.rerun(1), worker.claim(), finish(worker, "1", b"two", attempt=2)
    sql("DELETE FROM jobledger.blobs")
    assert [finding.check for finding in ledger.verify().findings] == ["files"]


def test_one_worker_at_a_time_cleans_once_the_policy_has_stood_for_an_hour(
    ledger, submit, worker, monkeypatch, eventually, story
):
    submit(), worker.claim(), finish(worker, "1", b"one")
    assert not ledger.port.retention.keep_up()
    ledger.set_policy(keep_output=0)
    assert not ledger.port.retention.keep_up()
    monkeypatch.setattr(service, "TRIAL_PERIOD", 0)
    monkeypatch.setattr(following, "_EVERY", 0.01)
    with following.following(ledger.port.another(), time.monotonic_ns):
        eventually(lambda: story(1)[-1] == "output-removed")
    assert not ledger.port.retention.keep_up()


def test_a_rebuild_mends_the_record_of_who_needs_what(ledger, submit, sandbox, clean, sql, stored):
    submit(input_sandbox=(name := sandbox("a"),)), clean(keep_sandboxes=0)
    sql("DELETE FROM jobledger.file_uses")
    ledger.port.rebuild(), clean()
    assert stored() == {name}


@pytest.mark.parametrize(
    ("dry_run", "settings", "said"),
    [
        (True, {"keep_output": -1}, "at least 0s"),
        (True, {"keep_output": "30d"}, "must be a number"),
        (True, {"retries": 1}, "no retention setting"),
        (False, {"keep_output": 0}, "only a dry run"),
    ],
)
def test_bad_settings_are_refused(ledger, dry_run, settings, said):
    with pytest.raises(BadInput, match=said):
        ledger.clean(dry_run=dry_run, **settings)
