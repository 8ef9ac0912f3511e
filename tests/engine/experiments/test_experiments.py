"""Experiments through the port, with a worker played by hand."""

import json
import threading

import pytest
from msgspec import Raw

from jobledger import Ledger
from jobledger.adapters.client import context
from jobledger.domain.errors import BadInput, Refused
from jobledger.domain.event import PRESENT, Cut
from jobledger.domain.experiment.plan import Plan, Stopping, Tuning
from jobledger.domain.job.events import Outcome
from jobledger.domain.job.spec import Spec
from jobledger.domain.trial.metrics import Measurements, metrics_of
from jobledger.engine.experiments.messages import Launch, Steering, Telling

SPACE = Raw(b'{"x": {"_type": "uniform", "_value": [0, 1]}}')
JOB = Spec(command=("fit",))


@pytest.fixture
def port(ledger):
    return ledger.port.experiments


@pytest.fixture
def start(port):
    def launch(trial=JOB, search_space=SPACE, environment=None, **fields):
        plan = Plan(search_space, trial, **fields)
        return port.start(
            Launch(plan, context.capture(False), environment=environment or {})
        ).number

    return launch


@pytest.fixture
def steer(port):
    def run(action=None, user=None, reruns_failed=False, **fields):
        user = user or context.identity()[0]
        return port.steer(
            Steering(1, user, action, tuple(fields), Plan(**fields), None, reruns_failed)
        )

    return run


def says(worker, job, *steps, final=None, attempt=1):
    final = None if final is None else metrics_of(final)
    said = Measurements(job, attempt, [metrics_of(step) for step in steps], final)
    return worker.sync(measurements=[said])


def finishes(worker, job, final, *steps, attempt=1):
    says(worker, job, *steps, final=final, attempt=attempt)
    worker.end(job, attempt)


def states(port, cut=PRESENT):
    return [each.state for each in port.trials(1, -1, cut)]


def test_it_keeps_its_concurrency_and_finishes_at_its_limit(ledger, port, start, worker):
    start(concurrency=2, max_trials=3, goal="maximize", name="fit")
    first, second = worker.orders()
    assert (first.trial.number, second.spec.name, worker.claim()) == (0, "fit.1", [])
    assert 0 <= json.loads(bytes(first.trial.parameters))["x"] <= 1
    finishes(worker, "1", 0.5)
    assert states(port) == ["succeeded", "running", "waiting"]
    tuesday = ledger.port.head()
    assert worker.claim() == ["3"]
    finishes(worker, "3", 0.7), finishes(worker, "2", 0.9)
    now, then = port.overview(1, PRESENT), port.overview(1, Cut(position=tuesday))
    assert (now.experiment.state, now.counts, now.best.number) == ("finished", {"succeeded": 3}, 1)
    assert now.improvements == [(0, 0.5), (1, 0.9)]
    assert (then.experiment.state, then.best.number) == ("running", 0)
    assert then.counts == {"waiting": 1, "running": 1, "succeeded": 1}
    assert [trial.value for trial in port.best(1, 2, PRESENT)] == [0.9, 0.7]
    assert ledger.verify().ok


@pytest.mark.parametrize(
    ("final", "words"),
    [
        (None, "no final metric"),
        (float("nan"), "not a finite"),
        (-float("inf"), "not a finite"),
        ({"loss": 0}, "it has loss"),
    ],
)
def test_a_missing_or_unusable_final_metric_never_becomes_the_best(
    port, start, worker, final, words
):
    start(max_trials=1)
    worker.claim()
    finishes(worker, "1", final, 0.1)
    [shown] = port.trials(1, -1, PRESENT)
    assert (shown.state, port.best(1, 1, PRESENT)) == ("failed", [])
    assert words in shown.trial.reason


def test_only_the_attempt_that_succeeded_counts(ledger, port, start, worker):
    ledger.set_policy(backoff=0)
    start(max_trials=1)
    worker.claim()
    says(worker, "1", 9, 8, final=-5)
    worker.end("1", cause="node")
    worker.claim()
    says(worker, "1", -7, final=-7)
    says(worker, "1", 3, attempt=2)
    finishes(worker, "1", 1, {"default": 2, "loss": 4}, attempt=2)
    curve = port.curve(1, 0, PRESENT)
    assert (curve.values, curve.others, curve.shown.trial.value) == ([3, 2], {"loss": [None, 4]}, 1)


def test_a_function_gets_the_parameters_and_returns_the_metric(port, start, worker):
    start(Spec(function="m:f", kwargs=Raw(b'{"epochs": 2}')), max_trials=1)
    [order] = worker.orders()
    assert json.loads(bytes(order.spec.kwargs)).keys() == {"epochs", "x"}
    worker.end("1", outcome=Outcome(result=Raw(b"0.25")))
    assert port.best(1, 1, PRESENT)[0].value == 0.25


def test_a_target_ends_it_and_so_does_time(port, start, worker, eventually):
    start(target=0.1)
    for job, value in (("1", 0.5), ("2", 0.1)):
        worker.claim(), finishes(worker, job, value)
    assert "target" in port.overview(1, PRESENT).experiment.reason
    start(trial=None, max_duration=0.05)
    eventually(
        lambda: (
            (trial := port.ask(2)) is None
            or not port.tell(Telling(2, trial.number, ending="failed"))
        )
    )
    assert port.overview(2, PRESENT).experiment.state == "finished"


def test_one_with_no_limit_whose_trials_all_fail_gives_up(port, start, worker):
    start()
    while claimed := worker.claim():
        worker.end(*claimed, cause="exit-code")
    assert port.overview(1, PRESENT).counts == {"failed": 20}


def test_the_median_rule_stops_a_trial_and_its_job(ledger, port, start, worker):
    start(concurrency=5, max_trials=5, early_stop=Stopping("median", first_step=2))
    worker.claim()
    for job, level in (("1", 1), ("2", 2), ("3", 3)):
        finishes(worker, job, level, level + 1, level - 1)
    says(worker, "4", 9), says(worker, "5", 9, 2)
    assert states(port)[3:] == ["running", "running"]
    says(worker, "4", 2.5)
    assert states(port)[3:] == ["stopped", "running"]
    assert worker.sync().held == [("5", 1)]
    assert "2.5, is worse than 2" in ledger.job("4").message


def test_halving_lets_one_in_three_go_on_from_each_rung(port, start):
    start(trial=None, early_stop=Stopping("halving", 1, 3), goal="maximize")

    def run(*values):
        told = Telling(1, port.ask(1).number, 0, [metrics_of(value) for value in values])
        return port.tell(told).state

    assert [run(value) for value in (5, 4, 6, 1, 2, 5.5)] == [
        *("active", "stopped", "active", "stopped", "stopped", "active")
    ]
    assert [run(9, 0, 7), run(9, 0), run(9, 0, 6), run(float("nan"))] == [
        *("active", "active", "stopped", "stopped")
    ]


def test_stop_and_resume_lose_no_trial(ledger, port, start, steer, worker, sql):
    start(
        Spec(command=("fit",), inherit_env=("A",)),
        environment={"A": "1"},
        concurrency=3,
        max_trials=4,
    )
    assert {order.environment["A"] for order in worker.orders(2)} == {"1"}
    parameters = [bytes(each.trial.parameters) for each in port.trials(1, -1, PRESENT)]
    steer("stop")
    assert (states(port), ledger.count(state="cancelled")) == (["cancelled"] * 3, 3)
    assert sql("SELECT * FROM jobledger.private_environments") == []
    with pytest.raises(Refused, match="environment"):
        steer("resume", user="stranger")
    steer("resume", concurrency=2)
    assert [bytes(order.trial.parameters) for order in worker.orders()] == parameters[:2]
    assert "waits for its turn" in ledger.why("3").reasons[0].message
    finishes(worker, "1", 1, attempt=2), finishes(worker, "2", 1, attempt=2)
    assert worker.claim() == ["3", "4"]
    assert ledger.rebuild().differences == 0


def test_failed_trials_can_be_run_again_in_bulk_and_keep_their_numbers(
    ledger, port, start, steer, worker
):
    start(concurrency=2, max_trials=5)
    while claimed := worker.claim():
        [worker.end(job, cause="exit-code") for job in claimed]
    with pytest.raises(Refused, match="nothing left to do"):
        steer("resume")
    ledger.rerun(labels={"experiment": "1"}, state="failed")
    worker.sync(wants_pending=True)
    assert worker.claim() == ["1", "2"]
    worker.end("1", 2, "exit-code")
    steer("resume", reruns_failed=True)
    finishes(worker, "2", 1, attempt=2)
    while orders := worker.orders():
        assert len(orders) <= 2
        [finishes(worker, order.job, 1, attempt=order.attempt) for order in orders]
    assert states(port) == ["succeeded"] * 5
    assert port.overview(1, PRESENT).experiment.state == "finished"


def test_it_can_be_changed_while_it_runs(port, start, steer, worker):
    start(max_trials=9)
    steer(concurrency=3, search_space=Raw(b'{"y": {"_type": "choice", "_value": ["a", "b"]}}'))
    keys = [list(json.loads(bytes(order.trial.parameters))) for order in worker.orders()]
    assert keys == [["x"], ["y"], ["y"]]
    with pytest.raises(BadInput, match="concurrency must be"):
        steer(concurrency=0)
    with pytest.raises(BadInput, match="cannot change"):
        steer(goal="maximize")


def test_trials_are_ordinary_jobs_to_sanity_and_limits(ledger, port, start, worker):
    with pytest.raises(Refused, match="no site far"):
        start(Spec(command=("fit",), sites=("far",)))
    ledger.set_limits("max_queued=[o:PBS_ALL=3]", "max_run=[u:PBS_GENERIC=1]")
    start(concurrency=8)
    assert (ledger.count(), worker.claim()) == (3, ["1"])
    finishes(worker, "1", 1)
    assert ledger.count() == 4


def test_trials_that_wait_for_ever_are_told_what_blocks_them(port, start, worker):
    start(Spec(command=("fit",), gpus=1))
    [reason] = port.overview(1, PRESENT).reasons
    assert (reason.code, reason.message[:8]) == ("too-big", "trial 0:")


def test_asking_and_telling(port, start):
    start(trial=None, concurrency=1, max_trials=2)
    trial = port.ask(1)
    with pytest.raises(Refused, match="tell it of one first"):
        port.ask(1)
    told = Telling(1, trial.number, 0, [{"default": 3.0}])
    assert port.tell(told).steps == port.tell(told).steps == 1
    assert port.tell(Telling(1, 0, 1, final={"default": 2.0}, ending="done")).value == 2
    port.tell(Telling(1, port.ask(1).number, ending="failed"))
    assert port.overview(1, PRESENT).experiment.state == "finished"
    assert port.ask(1) is None


def test_racing_askers_never_share_a_number(db, port, start):
    start(trial=None, max_trials=200, tuner=Tuning(seed=1))
    taken = []

    def ask():
        with Ledger.open() as own:
            while trial := own.port.experiments.ask(1):
                taken.append(trial.number)

    racers = [threading.Thread(target=ask) for _ in range(4)]
    [racer.start() for racer in racers], [racer.join() for racer in racers]
    assert sorted(taken) == list(range(200))


def test_damaged_rows_are_found_and_mended_and_an_export_restores_them(
    ledger, port, start, worker, sql, server, workdir
):
    start(max_trials=2, early_stop=Stopping("median"))
    worker.claim(), finishes(worker, "1", 0.1, 1e308, 1e308, 0.3)
    before = port.trials(1, -1, PRESENT)
    sql(
        "UPDATE jobledger.trials SET score = -9 WHERE number = 1; DELETE FROM jobledger.experiments"
    )
    sql("INSERT INTO jobledger.experiments VALUES (7, 'running', '{}')")
    assert not ledger.verify().ok
    assert set(ledger.rebuild().differing) == {"experiment-1", "experiment-7", "trial-1.1"}
    assert ledger.verify().ok
    for anonymise in (False, True):
        ledger.export(workdir / f"{anonymise}", anonymise=anonymise)
        with Ledger.open(server.create()) as copy:
            copy.restore(workdir / f"{anonymise}")
            assert copy.verify().ok and states(copy.port.experiments) == ["succeeded", "waiting"]
            assert (copy.port.experiments.trials(1, -1, PRESENT) == before) != anonymise
