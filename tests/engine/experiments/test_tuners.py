import json
import math
import random
import subprocess
import sys
from collections import Counter
from itertools import product
from statistics import fmean, median, stdev

import pytest
from msgspec import Raw
from msgspec.structs import replace

from jobledger.domain.errors import BadInput, Refused
from jobledger.domain.experiment.plan import Plan, Tuning
from jobledger.domain.experiment.state import Experiment
from jobledger.domain.trial.state import Trial
from jobledger.engine.experiments import tuners

pytestmark = pytest.mark.filterwarnings("error")


def of(type, *values):
    return {"_type": type, "_value": list(values)}


LAYER = of(
    "choice",
    {"_name": "none"},
    {"_name": "conv", "size": of("choice", 1, 3, 5), "pad": "same"},
    {"_name": "pool", "kind": of("choice", {"_name": "max", "n": of("randint", 2, 4)}, "mean")},
)
EVERY_TYPE = {
    "choice": of("choice", "a", 1, None, [1, 2], {"b": 2}),
    "randint": of("randint", -2, 3),
    "uniform": of("uniform", -1, 1.5),
    "quniform": of("quniform", 2, 10, 5),
    "loguniform": of("loguniform", 0.001, 100),
    "qloguniform": of("qloguniform", 1, 100, 1),
    "normal": of("normal", -1, 5),
    "qnormal": of("qnormal", -1.5, 5, 0.5),
    "lognormal": of("lognormal", -1, 5),
    "qlognormal": of("qlognormal", -1.5, 5, 0.25),
    "fixed": of("uniform", 2, 2),
    "layer": LAYER,
}
BOX = {name: of("uniform", -5, 5) for name in "wxyz"}
SEARCHING = ["random", "grid", "tpe", "cmaes"]


def experiment(tuner, space, seed=1, options=None, first=0, **plan):
    plan = Plan(Raw(json.dumps(space).encode()), tuner=Tuning(tuner, seed, options or {}), **plan)
    tuners.check(plan)
    return Experiment(1, 1, "running", plan, "ann", "", 0, 0, first_of_space=first)


def bowl(point):
    return sum((point[name] - at) ** 2 for name, at in zip("wxyz", (1, -2, 3, 0.5), strict=True))


def ended(trial, result, at):
    """A result is a value, or the fields of a trial that has none."""
    fields = result if isinstance(result, dict) else {"state": "succeeded", "value": result}
    return replace(trial, version=trial.version + 1, ended_at=at, **fields)


def run(it, count, function=lambda point: 0.0, at_once=1, history=(), watch=None):
    tuner, history, order = tuners.make(it), list(history), random.Random(0)

    def end_one(at):
        trial = order.choice([trial for trial in history[-200:] if trial.state == "active"])
        history[trial.number] = ended(trial, function(json.loads(bytes(trial.parameters))), at)

    active = 0
    for number in range(len(history), len(history) + count):
        parameters = tuner.propose(number, history if tuner.needs_history else [])
        if watch:
            watch(tuner, number, history, parameters)
        if parameters is None:
            break
        history.append(Trial(1, number, 1, "active", number, number, parameters))
        if (active := active + 1) == at_once:
            end_one(number + 1)
            active -= 1
    return history


def points(history):
    return [json.loads(bytes(trial.parameters)) for trial in history]


def distinct(history):
    return len({bytes(trial.parameters) for trial in history})


def best(history):
    return min(trial.value for trial in history if trial.state == "succeeded")


@pytest.mark.parametrize("tuner", SEARCHING)
def test_every_type_is_shaped_as_nni_hands_it_over(tuner, capfd):
    history = run(experiment(tuner, EVERY_TYPE), 60, lambda point: abs(point["normal"]))
    assert distinct(history) == 60
    for point in points(history):
        assert list(point) == list(EVERY_TYPE)
        assert point["choice"] in EVERY_TYPE["choice"]["_value"]
        assert type(point["randint"]) is int and -2 <= point["randint"] < 3
        assert -1 <= point["uniform"] <= 1.5 and 0.001 <= point["loguniform"] <= 100
        assert point["quniform"] in (2, 5, 10) and point["qloguniform"] in range(1, 101)
        assert point["qnormal"] % 0.5 == point["qlognormal"] % 0.25 == 0 < point["lognormal"]
        assert point["fixed"] == 2
        assert point["layer"] in [
            {"_name": "none"},
            *({"_name": "conv", "size": size, "pad": "same"} for size in (1, 3, 5)),
            *({"_name": "pool", "kind": {"_name": "max", "n": n}} for n in (2, 3)),
            {"_name": "pool", "kind": "mean"},
        ]
    assert capfd.readouterr() == ("", "")


def test_random_draws_follow_their_distributions():
    drawn = points(run(experiment("random", EVERY_TYPE), 3000))
    normal = [point["normal"] for point in drawn]
    assert (fmean(normal), stdev(normal)) == pytest.approx((-1, 5), abs=0.3)
    assert median(math.log10(p["loguniform"]) for p in drawn) == pytest.approx(-0.5, abs=0.2)
    assert median(math.log(p["lognormal"]) for p in drawn) == pytest.approx(-1, abs=0.4)
    assert all(900 < n < 1100 for n in Counter(p["layer"]["_name"] for p in drawn).values())


def test_avoiding_repeats_keeps_a_log_scale():
    space = {"n": of("qloguniform", 1, 10**6, 1), "k": of("randint", 0, 1000)}
    assert 500 < median(p["n"] for p in points(run(experiment("random", space), 1000))) < 2000


@pytest.mark.parametrize("tuner", SEARCHING)
@pytest.mark.parametrize(
    ("space", "size"),
    [
        ({"a": of("randint", 0, 7), "b": of("choice", 1, True, 1.0)}, 21),
        ({"a": of("qloguniform", 1, 6, 1), "layer": LAYER}, 42),
    ],
)
def test_a_finite_space_is_tried_once_and_then_ends(tuner, space, size):
    history = run(experiment(tuner, space), 100, lambda point: point["a"], at_once=3)
    assert len(history) == distinct(history) == size


def test_a_grid_is_in_order():
    space = {"a": of("choice", "x", "y"), "b": of("randint", 1, 4)}
    expected = [{"a": a, "b": b} for a, b in product("xy", (1, 2, 3))]
    assert points(run(experiment("grid", space), 10)) == expected


def test_a_grid_over_continuous_parameters_grows_finer():
    space = {"x": of("uniform", 0, 8), "y": of("uniform", 0, 8)}
    found = [(point["x"], point["y"]) for point in points(run(experiment("grid", space), 49))]
    assert found[0] == (4, 4)
    assert set(found[:9]) == set(product((2, 4, 6), repeat=2))
    assert set(found) == set(product(range(1, 8), repeat=2))


def test_a_grid_reaches_every_step_of_a_long_range():
    history = run(experiment("grid", {"n": of("qloguniform", 1, 9000, 1)}), 10_000)
    assert sorted(point["n"] for point in points(history)) == list(range(1, 9001))


@pytest.mark.parametrize("tuner", ["random", "grid"])
@pytest.mark.parametrize("space", [BOX, {name: of("randint", 0, 10**6) for name in "abc"}])
def test_a_late_trial_needs_none_of_those_before_it(tuner, space):
    made = tuners.make(experiment(tuner, space))
    assert not made.needs_history
    assert json.loads(bytes(made.propose(10**9, []))).keys() == space.keys()


def test_a_batch_gives_each_option_as_all_the_parameters():
    sets = [{"lr": 0.1}, {"lr": 0.2, "depth": 3}, {"lr": 0.1}]
    history = run(experiment("batch", {"all": of("choice", *sets)}), 10)
    assert points(history) == sets
    longer = experiment("batch", {"all": of("choice", {"lr": 9}, *sets, {"lr": 0.1})}, first=3)
    assert points(run(longer, 10, history=history))[3:] == [{"lr": 9}, {"lr": 0.1}]


@pytest.mark.parametrize("tuner", SEARCHING)
def test_a_changed_space_goes_on_with_the_points_not_yet_tried(tuner):
    before = run(experiment(tuner, {"n": of("randint", 0, 20)}), 15, lambda point: point["n"])
    after = experiment(tuner, {"n": of("randint", 10, 30)}, first=15)
    new = [p["n"] for p in points(run(after, 50, lambda point: point["n"], history=before))[15:]]
    assert sorted(new) == sorted(set(range(10, 30)) - {point["n"] for point in points(before)})


def mixed(point):
    if point["randint"] == 2:
        return {"state": "failed"}
    if point["uniform"] > 1:
        return {"state": "stopped", "last": point["normal"], "steps": 3}
    return {"state": "cancelled"} if point["quniform"] == 2 else point["normal"] ** 2


@pytest.mark.parametrize("tuner", SEARCHING)
@pytest.mark.parametrize("at_once", [1, 5])
def test_a_tuner_made_afresh_proposes_what_the_old_one_does(tuner, at_once):
    it = experiment(tuner, EVERY_TYPE, options={"population": 6} if tuner == "cmaes" else {})

    def watch(old, number, history, parameters):
        assert tuners.make(it).propose(number, history) == parameters
        assert old.propose(number, history) == parameters

    assert len(run(it, 50, mixed, at_once, watch=watch)) == 50


@pytest.mark.parametrize("tuner", ["tpe", "cmaes"])
def test_a_trial_that_is_run_again_changes_an_old_tuner_as_it_does_a_new_one(tuner):
    it = experiment(tuner, BOX)
    history, old = run(it, 40, bowl), tuners.make(it)
    before = old.propose(40, history)
    worst = max(history[:8], key=lambda trial: trial.value)
    history[worst.number] = ended(worst, -1.0, worst.ended_at)
    assert before != old.propose(40, history) == tuners.make(it).propose(40, history)


@pytest.mark.parametrize("tuner", ["random", "tpe", "cmaes"])
def test_the_seed_decides(tuner):
    first, again, other = (points(run(experiment(tuner, BOX, s), 20, bowl)) for s in (7, 7, 8))
    assert first == again
    assert not any(point in first for point in other)


@pytest.mark.parametrize(
    ("tuner", "at_once", "times"), [("tpe", 1, 3), ("tpe", 8, 3), ("cmaes", 1, 20), ("cmaes", 8, 3)]
)
def test_learning_beats_chance(tuner, at_once, times):
    def typical(name):
        return median(best(run(experiment(name, BOX, s), 160, bowl, at_once)) for s in range(5))

    assert typical(tuner) * times < typical("random")


@pytest.mark.parametrize("tuner", ["tpe", "cmaes"])
def test_a_maximum_is_found_inside_a_nested_choice(tuner):
    inner = {"_name": "b", "rate": of("lognormal", 0, 2)}
    space = {"x": of("normal", 0, 2), "way": of("choice", {"_name": "a"}, inner, {"_name": "c"})}

    def height(point):
        rate = point["way"].get("rate")
        return -((point["x"] - 1) ** 2) - (10 if rate is None else (math.log(rate) - 1) ** 2)

    late = points(run(experiment(tuner, space, goal="maximize"), 120, height))[-40:]
    assert median(map(height, late)) > -0.5


@pytest.mark.parametrize("tuner", ["tpe", "cmaes"])
@pytest.mark.parametrize(
    "end", [{"state": "failed", "last": -99.0}, {"state": "stopped", "last": 99.0, "steps": 1}]
)
def test_it_keeps_away_from_where_trials_come_to_nothing(tuner, end):
    history = run(experiment(tuner, BOX), 150, lambda p: end if p["x"] > 0 else bowl(p))
    assert sum(point["x"] > 0 for point in points(history)[-60:]) < 10


@pytest.mark.parametrize("tuner", ["tpe", "cmaes"])
def test_active_trials_get_points_of_their_own(tuner):
    it = experiment(tuner, {name: of("randint", -5, 6) for name in "wxyz"})
    history = run(it, 40, at_once=1000, history=run(it, 60, bowl))
    assert distinct(history) == 100


def test_cma_es_goes_on_after_it_has_converged():
    it = experiment("cmaes", {"x": of("uniform", -5, 5)})
    history = run(it, 700, lambda point: abs(point["x"] - 1))
    assert distinct(history) == 700
    assert best(history[:350]) < 1e-6 > best(history[350:])


@pytest.mark.parametrize(
    ("tuner", "space", "options", "problem"),
    [
        ("random", {}, {}, "needs parameters by name"),
        ("random", BOX, {"population": 8}, "no option 'population': it has none"),
        ("tpe", BOX, {"candidates": 0}, "candidates must be a whole number from 1"),
        ("cmaes", {"layer": LAYER}, {}, "needs a numeric parameter.*use tpe"),
        ("batch", {"x": of("choice", 1, 2)}, {}, "takes one choice"),
    ],
)
def test_what_a_tuner_cannot_do_is_refused(tuner, space, options, problem):
    with pytest.raises(BadInput, match=problem):
        experiment(tuner, space, options=options)


def test_a_missing_extra_names_its_install_line(monkeypatch):
    monkeypatch.setitem(sys.modules, "optuna", None)
    with pytest.raises(Refused, match=r"pip install '\.\[tuners\]'"):
        experiment("tpe", BOX)


def test_the_simple_tuners_load_no_numerical_library():
    program = "import sys, jobledger.engine.experiments.tuners; print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\n"
