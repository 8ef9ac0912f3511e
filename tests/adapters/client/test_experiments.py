"""Experiments from Python: asking and telling, and trials as real jobs."""

import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy
import pytest

from jobledger import BadInput, JobSpec, Ledger, NotFound, Refused
from jobledger.adapters.client import asked_trial

SPACE = {"x": {"_type": "uniform", "_value": [0, 1]}}
ECHO = JobSpec(command="echo jobledger-step: 9; echo jobledger-final: $PARAM_x")
EXAMPLES = Path(__file__).resolve().parents[3] / "examples"


@pytest.fixture
def start(ledger):
    return lambda **fields: ledger.start_experiment(**{"search_space": SPACE} | fields)


@pytest.fixture
def clock(monkeypatch):
    """What decides whether a report is written at once. It moves only when a test moves it."""
    now = [0.0]
    monkeypatch.setattr(asked_trial, "monotonic", lambda: now[0])
    return now


def test_a_loop_asks_and_tells_until_the_limit(ledger, start):
    experiment = start(max_trials=5, goal="maximize", metric="score", name="fit")
    told = []
    for trial in experiment:
        trial.report(score=numpy.float32(0.5), loss=2)
        told.append(experiment.tell(trial, score=trial.parameters["x"], loss=1))
    shown, ranked = experiment.show(), sorted(told, key=lambda trial: -trial.value)
    assert (shown.state, shown.trials, shown.best) == ("finished", {"succeeded": 5}, ranked[0])
    assert (experiment.trials(), experiment.best(), experiment.best(3)) == (
        told, ranked[0], ranked[:3]
    )  # fmt: skip
    assert (told[2].id, told[2].value, told[2].metrics) == (
        "1.2",
        told[2].parameters["x"],
        {"loss": 1},
    )
    assert abs(datetime.now(UTC) - told[2].ended_at) < timedelta(minutes=5)
    curve = ledger.experiment(experiment.id).curve(2)
    assert (curve.values, curve.metrics) == ([0.5], {"loss": [2]})
    assert [(each.id, each.name) for each in ledger.experiments()] == [("1", "fit")]
    assert experiment.ask() is None and ledger.verify().ok


def test_which_trial_was_best_on_tuesday(ledger, start):
    experiment = start()
    experiment.tell(experiment.ask(), 5)
    second = experiment.ask()
    second.report(1), second.flush()
    [*_, event] = ledger.audit()
    second.report(2), second.finish(3)
    for past in (
        {"as_of": event.occurred_at}, {"known_at": event.recorded_at}, {"position": event.position}
    ):  # fmt: skip
        assert experiment.best(**past).number == experiment.show(**past).best.number == 0
        assert [trial.state for trial in experiment.trials(**past)] == ["succeeded", "running"]
        assert (experiment.curve(1, **past).values, experiment.trial(1, **past).steps) == ([1], 1)
        assert ledger.experiments(**past)[0].trials == {"running": 1, "succeeded": 1}
    assert (experiment.best().number, ledger.experiments(position=0)) == (1, [])


def test_a_report_is_written_at_once_unless_a_write_was_in_the_last_50_ms(start, clock):
    experiment = start()
    trial = experiment.ask()
    for at, written in ((0.049, 0), (0.05, 2), (0.099, 2), (9, 4), (9.01, 4)):
        clock[0] = at
        trial.report(at)
        assert not trial.should_stop() and experiment.trial(0).steps == written
    assert experiment.tell(trial, 1).steps == 5


def test_should_stop_writes_the_reports_that_the_rule_must_see(start, clock):
    experiment = start(early_stop="halving")
    good, bad = experiment.ask(), experiment.ask()
    good.report(1), bad.report(2)
    assert (good.should_stop(), bad.should_stop()) == (False, True)
    bad.report(0)
    told = experiment.tell(bad, 0)
    assert (told.state, told.value, told.steps, experiment.best()) == ("stopped", None, 1, None)


def test_a_trial_fails_by_request_by_an_exception_or_by_a_nan(start, clock):
    experiment = start()
    assert experiment.ask().fail("out of memory").reason == "out of memory"
    with pytest.raises(KeyError), experiment.ask() as trial:
        trial.report(1)
        raise KeyError("x")
    with pytest.raises(ValueError, match="odd"), experiment.ask():
        raise ValueError("odd \0 \udc80")
    experiment.tell(experiment.ask(), float("nan"))
    with pytest.raises(KeyboardInterrupt), experiment.ask() as trial:
        trial.report(1)
        raise KeyboardInterrupt
    assert experiment.ask().stop("hopeless").state == "stopped"
    trials = experiment.trials(["failed", "running"])
    assert [(t.state, t.steps) for t in trials] == [
        ("failed", 0), ("failed", 1), ("failed", 0), ("failed", 0), ("running", 1)
    ]  # fmt: skip
    assert (trials[1].reason, experiment.best()) == ("KeyError", None)


def test_misuse_is_refused_and_nothing_is_dropped_in_silence(ledger, start):
    experiment, other = start(), start()
    trial = experiment.ask()
    for metric in ("0.5", None, {}, [1]):
        with pytest.raises(BadInput, match="a metric is"):
            trial.report(metric)
    with pytest.warns(UserWarning, match="only numbers"):
        trial.report(1, phase="warm-up")
    with pytest.raises(BadInput, match="not of experiment 2"):
        other.tell(trial, 1)
    experiment.tell(trial, 1)
    for again in (trial.finish, trial.report, trial.fail, lambda v: experiment.tell(0, v)):
        with pytest.raises(Refused, match="succeeded"):
            again(0)
    for fields in ({"max_trials": 2.5}, {"concurrency": 0}, {"goal": "maximize"}):
        with pytest.raises(BadInput, match=next(iter(fields))):
            experiment.change(**fields)
    with pytest.raises(TypeError, match="no field 'trials'"):
        start(trials=3)
    with pytest.raises(BadInput, match="needs a file, or a search_space"):
        ledger.start_experiment()
    with pytest.raises(NotFound, match="no experiment 9"):
        ledger.experiment(9)
    with pytest.raises(Refused, match="has no job"):
        ledger.why("1.0")
    with pytest.raises(Refused, match="no jobs to run"):
        experiment.work()


def test_an_open_trial_is_taken_up_by_its_number_after_a_kill(ledger, start):
    experiment = start(max_trials=2)
    program = """import os, jobledger
trial = jobledger.Ledger.open().experiment(1).ask()
trial.report(3), trial.flush(), print(trial.parameters["x"], flush=True), os.kill(os.getpid(), 9)"""
    killed = subprocess.run([sys.executable, "-c", program], capture_output=True)
    [left] = experiment.trials("running")
    trial = experiment.take_up(left.number)
    assert (trial.parameters["x"], trial.steps) == (float(killed.stdout), 1)
    trial.report(2), trial.finish(1)
    assert experiment.tell(experiment.ask().number, 4).number == 1
    assert (experiment.curve(0).values, experiment.show().state) == ([3, 2], "finished")


def test_a_stop_from_elsewhere_reaches_the_asker_and_a_resume_hands_its_trial_out_again(
    ledger, start
):
    experiment = start()
    trial = experiment.ask()
    with Ledger.open() as elsewhere:
        elsewhere.experiment(1).stop(reason="wrong data")
    trial.report(1), trial.flush()
    assert trial.should_stop() and experiment.ask() is None
    assert experiment.tell(trial, 1).state == "cancelled"
    assert experiment.resume(max_trials=1).trials == {"waiting": 1}
    [again] = [(each.number, each.parameters, each.finish(2).value) for each in experiment]
    assert again == (0, trial.parameters, 2) and ledger.verify().ok


def test_a_trial_reports_100_000_metrics_in_few_writes_and_its_row_stays_small(
    ledger, start, clock, sql
):
    experiment = start(early_stop="median")
    trial = experiment.ask()
    for step in range(100_000):
        clock[0] = step / 20_000
        trial.report(step)
    assert experiment.tell(trial, 1).steps == 100_000
    assert len(list(ledger.audit(type="trial.reported"))) <= 101
    assert sql("SELECT length(body) FROM jobledger.trials")[0][0] < 10_000
    assert experiment.curve(0).values == list(range(100_000))


def test_work_runs_its_own_trials_alone_and_a_trials_id_names_its_job(ledger, start):
    bystander = ledger.submit(JobSpec(command=["true"]))
    other, experiment = start(trial=ECHO), start(trial=ECHO, max_trials=11, concurrency=3)
    assert experiment.work().trials == {"succeeded": 11}
    assert (ledger.job(bystander.id).state, other.show().trials) == ("waiting", {"waiting": 1})
    last = experiment.trial(10)
    assert ledger.job("2.10").id == last.job and last.value == last.parameters["x"]
    assert ledger.why("2.10").state == "succeeded" and experiment.wait().state == "finished"
    with pytest.raises(TimeoutError):
        other.wait(timeout=0.1)
    ledger.cancel("1.0")
    assert other.trial(0).state == "cancelled"
    with pytest.raises(NotFound, match=r"no trial 2\.11"):
        ledger.job("2.11")


def test_a_function_beside_the_script_is_a_trial(db, workdir):
    (workdir / "code").mkdir()
    (workdir / "code/tune.py").write_text(f"""import jobledger
def loss(x, offset): return x + offset
if __name__ == "__main__":
    job = jobledger.JobSpec(function="tune:loss", kwargs={{"offset": 10}})
    with jobledger.Ledger.open() as ledger:
        experiment = ledger.start_experiment(search_space={SPACE}, trial=job, max_trials=3)
        print(experiment.work().best.value)
""")
    assert 10 <= float(subprocess.check_output([sys.executable, "code/tune.py"])) <= 11


def test_fields_replace_a_files_and_its_tuner_keeps_its_options(ledger, workdir):
    (workdir / "e.yaml").write_text(
        f"search_space: {SPACE}\ntuner: {{name: tpe, startup_trials: 2}}\nseed: 4\nmax_trials: 9"
    )
    shown = ledger.start_experiment("e.yaml", max_trials=None, max_duration="1h").show()
    assert (shown.tuner, shown.seed, shown.max_trials, shown.max_duration_seconds) == (
        "tpe", 4, None, 3600
    )  # fmt: skip
    ledger.start_experiment(workdir / "e.yaml", seed=5)
    tuner = ledger.port.experiments.get(2).plan.tuner
    assert (tuner.seed, tuner.options) == (5, {"startup_trials": 2})
    assert ledger.start_experiment("e.yaml", tuner="random").show().tuner == "random"


def test_the_ask_and_tell_example_runs_and_goes_on_after_a_crash(ledger):
    def run(*arguments):
        return subprocess.check_output([sys.executable, EXAMPLES / "ask_and_tell.py", *arguments])

    assert b"the best is trial 1." in run()
    experiment = ledger.experiment(1)
    assert experiment.best().value < 0.01 and len(experiment.trials("stopped")) > 30
    experiment.resume(max_trials=62), experiment.ask()
    run("1")
    assert (experiment.show().state, len(experiment.trials())) == ("finished", 62)
