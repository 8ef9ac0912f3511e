"""Starting an experiment or a pipeline with a key."""

import json
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest

from jobledger import BadInput, JobSpec, Ledger, Refused, Unreachable
from jobledger.engine.pipelines import control
from tests.conftest import both_ways

SPACE = {"x": {"_type": "uniform", "_value": [0, 1]}}
JOB = {"command": "cat in.txt", "inputs": ["in.txt"]}
FILES = {
    "experiment": {"search_space": SPACE, "trial": JOB, "max_trials": 2},
    "pipeline": {"parameters": {"n": 1}, "steps": dict.fromkeys("abcde", JOB)},
}
each_kind = pytest.mark.parametrize("kind", FILES)


@pytest.fixture(autouse=True)
def files(workdir):
    (workdir / "in.txt").write_text("one")
    for kind, content in FILES.items():
        (workdir / f"{kind}.json").write_text(json.dumps(content))


def start(ledger, kind, key="k", **options):
    return getattr(ledger, f"start_{kind}")(f"{kind}.json", key=key, **options)


def begun(ledger):
    return [e.stream for e in ledger.audit() if e.version == 1 and "context" not in e.stream]


@both_ways
def test_a_repeat_gives_the_first_and_another_request_is_refused(ledger, workdir):
    # An experiment, a pipeline and jobs can share a key.
    ledger.submit(JobSpec(command="true"), key="k")
    assert [start(ledger, kind).id for kind in FILES] == ["1", "1"]
    ledger.experiment(1).change(max_trials=3)
    before = begun(ledger)
    assert [start(ledger, kind).id for kind in FILES] == ["1", "1"]
    assert start(ledger, "pipeline", parameters={"n": "1"}).id == "1"

    def refused(kind, **options):
        with pytest.raises(Refused, match=f"the key 'k' belongs to {kind} 1, whose .* differ"):
            start(ledger, kind, **options)

    refused("experiment", max_trials=3)
    refused("experiment", seed=ledger.experiment(1).show().seed)
    refused("pipeline", parameters={"n": 2})
    refused("pipeline", max_cpus=1)
    (workdir / "in.txt").write_text("two")
    for kind in FILES:
        refused(kind)
    assert begun(ledger) == before
    for kind in FILES:
        assert [start(ledger, kind, key).id for key in ("other", None, None)] == ["2", "3", "4"]


@each_kind
def test_a_key_outlasts_the_end_a_rebuild_and_checks_that_would_now_fail(ledger, sql, kind):
    start(ledger, kind).stop()
    sql(f"UPDATE jobledger.{kind}s SET key = NULL")
    assert ledger.rebuild().differences == 1
    ledger.set_policy(setup="")
    with pytest.raises((Refused, BadInput), match="has no setup"):
        start(ledger, kind, "new")
    again = start(ledger, kind).show()
    assert (again.id, again.state) == ("1", "stopped")


@each_kind
def test_racing_starts_give_one(ledger, monkeypatch, kind):
    monkeypatch.setattr(control, "CHUNK", 2)
    ledger.submit(JobSpec(command="true"))
    gate = Barrier(4)

    def race(_):
        with Ledger.open() as own:
            own.count()
            gate.wait(30)
            return start(own, kind).id

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(race, range(4))) == ["1"] * 4
    assert ledger.count() == 1 + {"experiment": 1, "pipeline": 5}[kind]
    assert ledger.verify().ok


@pytest.fixture
def cut_short(ledger, monkeypatch):
    """A pipeline whose starter lost the answer to the first of its three transactions."""
    monkeypatch.setattr(control, "CHUNK", 2)
    decide = control.decide

    def unanswered(*arguments):
        decide(*arguments)
        raise Unreachable("lost the connection")

    with monkeypatch.context() as patch:
        patch.setattr(control, "decide", unanswered)
        with pytest.raises(Unreachable, match=r"may have started\. Repeat it with the same key"):
            start(ledger, "pipeline")
    assert ledger.pipeline(1).show().state == "starting"


def test_a_repeat_stores_the_rest_of_a_large_pipeline(ledger, cut_short):
    run = start(ledger, "pipeline")
    assert (run.id, run.show().state, run.show().counts) == ("1", "running", {"running": 5})


def test_a_repeat_does_not_revive_one_that_was_stopped_half_stored(ledger, cut_short):
    ledger.pipeline(1).stop()
    with pytest.raises(Refused, match="pipeline 1 was stopped while it started"):
        start(ledger, "pipeline")


def test_a_key_that_cannot_be_stored_is_bad_input(ledger):
    for key in ("", "k" * 501, "a\0b", "\udcff"):
        for kind in FILES:
            with pytest.raises(BadInput, match="a key must"):
                start(ledger, kind, key)
        with pytest.raises(BadInput, match="a key must"):
            ledger.submit(JobSpec(command="true"), key=key)
    assert [start(ledger, kind, "\N{ROCKET}" * 500).id for kind in FILES] == ["1", "1"]


@each_kind
def test_the_command_takes_a_key(ledger, cli, kind):
    start(ledger, kind, None)
    start(ledger, kind)
    assert cli(kind, "start", f"{kind}.json", "--key", "k").stdout == "2\n"


def test_a_repeat_says_that_its_experiment_is_stopped(ledger, cli):
    start(ledger, "experiment").stop()
    done = cli("experiment", "start", "experiment.json", "--key", "k", status=1)
    assert done.stdout == "1\n" and "is stopped: `jobledger experiment resume 1`" in done.stderr
