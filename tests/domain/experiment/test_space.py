import math

import pytest

from jobledger.domain.errors import BadInput
from jobledger.domain.experiment import space, tuning


def of(type, *values):
    return {"_type": type, "_value": list(values)}


def values_of(type, *values):
    parameter = space.parse({"x": of(type, *values)}).parameters["x"]
    return [parameter.nth(index) for index in range(parameter.size)]


@pytest.mark.parametrize(
    ("arguments", "values"),
    [
        (("randint", -2, 3), [-2, -1, 0, 1, 2]),
        (("quniform", 0, 10, 2.5), [0.0, 2.5, 5.0, 7.5, 10.0]),
        (("quniform", 2, 10, 5), [2.0, 5.0, 10.0]),
        (("quniform", -5.5, -0.5, 6), [-5.5, -0.5]),
        (("quniform", 0.1, 0.4, 0.1), [0.1, 0.2, 0.3, 0.4]),
        (("qloguniform", 0.001, 3, 1), [0.001, 1.0, 2.0, 3.0]),
        (("qloguniform", 2, 2, 1), [2.0]),
        (("uniform", 99.9, 99.9), [99.9]),
    ],
)
def test_steps_are_rounded_and_clipped_as_in_nni(arguments, values):
    assert repr(values_of(*arguments)) == repr(values)


@pytest.mark.parametrize(
    ("arguments", "quantile", "value"),
    [
        (("uniform", 2, 6), 0.25, 3),
        (("loguniform", "1e-4", 1), 0.5, 0.01),
        (("normal", 10, 2), 0.8413447, 12),
        (("lognormal", 1, 2), 0.8413447, math.e**3),
    ],
)
def test_a_quantile_gives_its_value_and_back(arguments, quantile, value):
    parameter = space.parse({"x": of(*arguments)}).parameters["x"]
    assert parameter.at(quantile) == pytest.approx(value, rel=1e-5)
    assert parameter.quantile_of(value) == pytest.approx(quantile, rel=1e-5)


@pytest.mark.parametrize(
    "arguments",
    [("randint", 3, 9), ("quniform", 2, 10, 5), ("qloguniform", 0.1, 30, 2), ("qnormal", 0, 2, 1)],
)
def test_every_step_is_found_again(arguments):
    parameter = space.parse({"x": of(*arguments)}).parameters["x"]
    values = values_of(*arguments)
    assert [parameter.at(parameter.quantile_of(value)) for value in values] == values


def test_nested_choices_are_counted():
    layer = of("choice", {"_name": "none"}, {"_name": "conv", "k": of("randint", 1, 4), "pad": 1})
    assert space.parse({"layer": layer, "flag": of("choice", 1, 1.0, True, 1)}).size == 4 * 3


@pytest.mark.parametrize(
    ("parameter", "problem"),
    [
        (3, "'x': it needs a _type and a _value"),
        (of("Uniform", 0, 1), "did you mean uniform"),
        (of(["uniform"], 0, 1), "there is no type"),
        (of("uniform", 0, 1) | {"log": True}, "remove 'log'"),
        (of("uniform", 1, 0), "swap them"),
        (of("uniform", 0, 1, 2), r"is \[low, high\]"),
        (of("uniform", 0, "one"), "high must be a finite number"),
        (of("uniform", 0, 10**400), "high must be a finite number"),
        (of("uniform", -1e308, 1e308), "too large"),
        (of("randint", 0, 0), "it is empty"),
        (of("loguniform", -5, -1), "not their logarithms"),
        (of("quniform", 0, 1, 0), "q must be above 0"),
        (of("normal", 0, 0), "sigma must be above 0"),
        (of("lognormal", 1000, 1), "out of range"),
        (of("choice"), "one option or more"),
        (of("choice", {"k": of("randint", 0, 2)}), "needs a _name"),
        (of("choice", {"_name": "a"}, {"_name": "a"}), "two options have the _name 'a'"),
        (of("choice", {"_name": "a", "k": of("randint", 2, 1)}), r"'x\.a\.k': it is empty"),
    ],
)
def test_a_bad_parameter_is_named(parameter, problem):
    with pytest.raises(BadInput, match=problem) as raised:
        space.parse({"x": parameter})
    assert str(raised.value).startswith("parameter 'x")


@pytest.mark.parametrize(
    ("written", "name"),
    [("GridSearch", "grid"), ("BatchTuner", "batch"), ("TPE", "tpe"), ("CMA-ES", "cmaes")],
)
def test_tuners_go_by_nnis_names_too(written, name):
    assert tuning.named(written) == name


@pytest.mark.parametrize(
    ("written", "nearest"), [("MetisTuner", "tpe"), ("Evolution", "cmaes"), ("gird", "grid")]
)
def test_a_tuner_that_we_lack_is_refused_with_the_nearest(written, nearest):
    with pytest.raises(BadInput, match=f"no tuner '{written}'.*the nearest is {nearest}"):
        tuning.named(written)
