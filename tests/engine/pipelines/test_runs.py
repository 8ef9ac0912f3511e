"""Pipelines through the port, with a worker played by hand."""

import hashlib
import random

import pytest
from msgspec import Raw, json

from jobledger import Ledger
from jobledger.adapters.client import context
from jobledger.domain.capacity import Resources
from jobledger.domain.errors import BadInput, Refused
from jobledger.domain.event import PRESENT, Cut
from jobledger.domain.experiment.plan import Plan
from jobledger.domain.job.events import File, Outcome
from jobledger.domain.job.spec import Spec
from jobledger.domain.job.work import Done, PropertyFile
from jobledger.domain.matching import Room
from jobledger.domain.pipeline.definition import Branch, Definition, Parameter, Retry, Step
from jobledger.engine.pipelines import driver
from jobledger.engine.pipelines.messages import Kickoff, Redo, Review


def raw(value):
    return Raw(json.encode(value))


def get(text):
    return {"Get": text}


def job(name, *after, command=("true",), **fields):
    return Step(name, "Job", raw({"command": command}), after=after, **fields)


def condition(name, *conditions, **fields):
    return Step(name, "Condition", raw({"Conditions": conditions}), **fields)


def compare(left, kind, right):
    return {"Type": kind, "LeftValue": left, "RightValue": right}


@pytest.fixture
def port(ledger):
    return ledger.port.pipelines


@pytest.fixture
def start(port):
    def run(*steps, parameters=(), **values):
        definition = Definition(steps, "test", tuple(parameters))
        return port.start(Kickoff(definition, context.capture(False), values)).number

    return run


@pytest.fixture
def states(port):
    return lambda n=1, cut=PRESENT: {e.stage.name: e.stage.state for e in port.steps(n, -1, cut)}


@pytest.fixture
def retry(port):
    return lambda start=None, n=1: port.retry(Redo(n, context.identity()[0], start))


def drain(worker, failing=(), **results):
    """Runs whatever there is, and gives the steps' names in order."""
    ran = []
    room = Room(Resources(8, 1 << 30, 0))
    while (answer := worker.sync(room=room, wants_pending=True)).orders or answer.pending:
        for order in answer.orders:
            ran.append(name := order.spec.name)
            outcome = Outcome(result=raw(results.get(name)))
            worker.end(order.job, order.attempt, "exit-code" if name in failing else None, outcome)
    return ran


def test_a_reference_is_a_dependency_and_its_value_is_an_event(ledger, port, start, worker):
    words = [
        "fit",
        get("Parameters.Depth"),
        {"Std:Join": {"On": "/", "Values": [get("Steps.a.Result.dirs[1]"), 2.5]}},
    ]
    start(
        job("b", command=words), job("a"), parameters=[Parameter("Depth", "Integer", 3)], Depth="7"
    )
    [order] = worker.orders()
    worker.end(order.job, outcome=Outcome(result=raw({"dirs": ["x", "y"]})))
    [order] = worker.orders()
    assert order.spec.command == ("fit", "7", "y/2.5")
    [event] = ledger.audit(type="step.resolved")
    assert event.data["values"] == {"Parameters.Depth": 7, "Steps.a.Result.dirs[1]": "y"}
    worker.end(order.job)
    assert port.get(1).state == "succeeded"
    assert ledger.verify().ok


@pytest.mark.parametrize(
    ("steps", "values", "words"),
    [
        ([job("a", "b"), job("b", command=[get("Steps.a.JobId")])], {}, "cycle: "),
        ([job("a", "z")], {}, "waits for 'z'"),
        ([job("a", command=[get("Steps.z.JobId")])], {}, "Steps.z.JobId: no step"),
        ([job("a", command=[get("Parameters.Nope")])], {}, "Parameters.Nope: there are only N"),
        ([job("a"), job("b", command=[get("Steps.a.Reslt")])], {}, "has JobId, Result"),
        (
            [job("a"), job("b", command=[get("Steps.a.PropertyFiles.r")])],
            {},
            "property files are none",
        ),
        ([job("a")], {"N": "many"}, "of the type Integer, and 'many' is not"),
        ([job("a")], {"N": 1.5}, "of the type Integer"),
        ([job("a")], {"M": 1}, "no parameter 'M'"),
        ([Step("a", "Lambda")], {}, "type Lambda"),
        ([job("a"), job("a")], {}, "2 steps have the name 'a'"),
        ([condition("c", {"Type": "Near"})], {}, "no condition 'Near'"),
        ([job("a", command=[])], {}, "step a: there is nothing to run"),
    ],
)
def test_what_is_wrong_is_named_before_anything_runs(ledger, port, start, steps, values, words):
    with pytest.raises(BadInput, match=words):
        start(*steps, parameters=[Parameter("N", "Integer", 1)], **values)
    assert (port.statuses(PRESENT), ledger.count()) == ([], 0)


@pytest.mark.parametrize(
    ("test", "outcome"),
    [
        (compare(1, "Equals", 1.0), True),
        (compare(1, "Equals", True), False),
        (compare("1", "Equals", 1), False),
        (compare(2, "GreaterThan", 2), False),
        (compare(2, "GreaterThanOrEqualTo", 2), True),
        (compare(1.5, "LessThan", 2), True),
        (compare(3, "LessThanOrEqualTo", 2), False),
        ({"Type": "In", "QueryValue": "a", "Values": ["b", "a"]}, True),
        ({"Type": "Not", "Expression": compare(1, "Equals", 1)}, False),
        ({"Type": "Or", "Conditions": [compare(1, "Equals", 2), compare(1, "Equals", 1)]}, True),
    ],
)
def test_a_condition_takes_one_branch_and_skips_what_needs_the_other(
    start, worker, states, test, outcome
):
    yes, no = (job(name, branch=Branch("c", name == "yes")) for name in ("yes", "no"))
    start(
        condition("c", test, compare(0, "Equals", 0)),
        yes,
        no,
        job("after-yes", "yes"),
        job("always", "c"),
    )
    assert set(drain(worker)) == {"always", *(("yes", "after-yes") if outcome else ("no",))}
    assert set(states().values()) == {"succeeded", "skipped"}


@pytest.mark.parametrize(("error", "state"), [(3, "succeeded"), (9, "failed")])
def test_the_audit_says_why_a_model_was_registered(ledger, port, start, worker, error, state):
    read = {
        "Std:JsonGet": {"PropertyFile": get("Steps.test.PropertyFiles.report"), "Path": "mse.value"}
    }
    request = {"ModelPackageGroupName": "abalone", "Url": get("Steps.train.Result")}
    steps = (
        job("train"),
        job("test", "train", property_files=(PropertyFile("report", "r.json"),)),
        condition("good", compare(read, "LessThan", 6)),
        Step("register", "RegisterModel", raw(request), branch=Branch("good", True)),
        Step("fail", "Fail", raw({"ErrorMessage": "too poor"}), branch=Branch("good", False)),
    )
    text = json.encode({"mse": {"value": error}})
    report = File("output", "r.json", len(text), hashlib.sha256(text).hexdigest())
    for _ in range(2):
        number = start(*steps)
        worker.end(*worker.claim(), outcome=Outcome(result=raw("model.tgz")))
        worker.end(*worker.claim(), outcome=Outcome(files=(report,)), contents=[text])
        assert port.get(number).state == state
    if state == "failed":
        assert (port.get(1).reason, port.models(PRESENT)) == ("step fail: too poor", [])
        return
    before = ledger.port.head()
    port.review(Review("abalone", 2, "Approved", "bob", "looks fine"))
    assert [(m.edition, m.approval, m.mark.by) for m in port.models(PRESENT)][1] == (
        2,
        "Approved",
        "bob",
    )
    assert port.models(Cut(position=before))[1].approval == "PendingManualApproval"
    sources = port.lineage("abalone", 2, PRESENT).sources
    assert [(s.node.stage.name, s.node.stage.job) for s in sources] == [
        ("train", "3"), ("test", "4"), ("good", None), ("register", None),
    ]  # fmt: skip
    assert json.decode(sources[2].values) == {"Steps.test.PropertyFiles.report:mse.value": 3}


def test_a_value_that_is_missing_fails_its_step_by_name(port, start, worker):
    start(job("a"), job("b", command=[get("Steps.a.Result.loss")]))
    drain(worker, a={"accuracy": 1})
    assert port.get(1).reason == "step b: Steps.a.Result.loss has no 'loss': it has accuracy"


def test_a_retry_runs_only_what_is_needed(ledger, port, start, worker, states, retry):
    start(job("a"), job("b", "a"), job("c", "a"), job("d", "b", "c"))
    assert drain(worker, failing="b") == ["a", "b", "c"]
    failed = ledger.port.head()
    assert "pipeline retry 1" in ledger.rerun(2)[0].error
    retry()
    assert (drain(worker), port.get(1).state) == (["b", "d"], "succeeded")
    with pytest.raises(Refused, match="--from"):
        retry()
    retry("c")
    assert drain(worker) == ["c", "d"]
    assert states(1, Cut(position=failed)) == {
        "a": "succeeded",
        "b": "failed",
        "c": "succeeded",
        "d": "waiting",
    }


def test_a_retry_may_take_the_other_branch(start, worker, states, retry):
    branches = (job(name, branch=Branch("c", name == "yes")) for name in ("yes", "no"))
    start(
        job("a"),
        job("x"),
        condition("c", compare(get("Steps.a.Result"), "Equals", 1)),
        *branches,
        job("z", "x", "no"),
    )
    assert drain(worker, a=1) == ["a", "x", "yes"]
    retry("x")
    assert (drain(worker), states()["z"]) == (["x"], "skipped")
    retry("a")
    assert (drain(worker, a=2), states()["yes"]) == (["a", "no", "z"], "skipped")


def test_stopping_cancels_its_jobs_and_a_retry_goes_on(ledger, port, start, worker, states, retry):
    start(job("a"), job("b"), job("c", "a"))
    worker.claim(1)
    assert port.stop(1, "wrong data").state == "stopped"
    assert (ledger.count(state="cancelled"), states()["c"]) == (2, "waiting")
    retry()
    assert drain(worker) == ["a", "b", "c"]


def test_a_retry_policy_covers_service_faults_and_never_a_scripts_failure(
    ledger, port, start, worker
):
    ledger.set_policy(infrastructure_retries=0)
    policy = Retry(("SageMaker.JOB_INTERNAL_ERROR",), interval=0, most=2)
    start(job("a", retries=(policy,)))
    for _ in range(3):
        worker.end(*worker.claim(), cause="node")
    assert (port.get(1).state, ledger.count()) == ("failed", 3)
    start(job("a", retries=(policy,)))
    assert drain(worker, failing="a") == ["a"]


def test_a_cached_step_is_offered_earlier_results_and_a_hit_points_to_its_run(
    port, start, worker, retry
):
    step = job("a", command=["fit", get("Execution.PipelineExecutionId")], is_cached=True)
    start(step)
    [order] = worker.orders()
    made = Done(raw({"Result": 5}), {"fit.py": "1"}, {"model": "2"})
    worker.end(order.job, outcome=Outcome(result=raw(made)))
    start(step, job("b", command=[get("Steps.a.Result")]))
    [order] = worker.orders()
    [candidate] = order.spec.work.candidates
    assert (candidate.step, candidate.inputs) == ("1.0", {"fit.py": "1"})
    worker.end(order.job, outcome=Outcome(result=raw(Done(cached="1.0"))))
    assert port.steps(2, -1, PRESENT)[0].stage.result.cached == "1.0"
    assert worker.orders()[0].spec.command == ("5",)
    start(job("a", command=["fit", "other"], is_cached=True))
    retry("a")
    assert [order.spec.work.candidates for order in worker.orders()] == [(), ()]


def test_a_tuning_step_is_an_experiment(ledger, port, start, puppet):
    space = raw({"x": {"_type": "choice", "_value": [4]}})
    plan = Plan(space, Spec(function="m:f"), name="t", max_trials=1)
    tune = Step("tune", "Tuning", plan=plan)
    start(tune, job("fit", command=[get("Steps.tune.Best.Parameters.x")]))
    ledger.submit(Spec(command=("other",), name="other"))
    worker = puppet(ledger.port.another(), only=(), pipeline=1)
    assert drain(worker, **{"t.0": 0.5}) == ["t.0", "fit"]
    assert port.get(1).state == "succeeded"


@pytest.mark.parametrize("seed", range(4))
def test_a_graph_that_needs_many_transactions_runs_each_step_once_and_in_order(
    ledger, port, start, worker, retry, monkeypatch, seed
):
    monkeypatch.setattr(driver, "_BUDGET", 14)
    draw = random.Random(seed)
    needs = {n: {0, *draw.sample(range(n), min(n, 2))} if n else set() for n in range(40)}
    start(*(job(str(n), *map(str, each)) for n, each in needs.items()))
    failing = [str(n) for n in draw.sample(range(1, 40), 3)]
    worker.end(*worker.claim())
    port.stop(1, None), retry()
    ran = ["0"] + [name for name in drain(worker, failing) if name not in failing]
    retry()
    ran = list(map(int, ran + drain(worker)))
    assert sorted(ran) == list(range(40)) and port.get(1).state == "succeeded"
    assert all(ran.index(need) < ran.index(n) for n in needs for need in needs[n])
    assert ledger.rebuild().differences == 0


def test_an_export_restores_a_run_that_then_goes_on(ledger, start, worker, puppet, server, workdir):
    start(job("a"), job("b", "a"), Step("r", "RegisterModel", raw({"ModelPackageGroupName": "g"})))
    worker.end(*worker.claim())
    for anonymise in (True, False):
        ledger.export(workdir / f"{anonymise}", anonymise=anonymise)
        with Ledger.open(server.create()) as copy:
            copy.restore(workdir / f"{anonymise}")
            assert copy.verify().ok
            assert anonymise or drain(puppet(copy.port)) == ["b"]
