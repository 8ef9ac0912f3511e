"""The module that a trial's code imports."""

import subprocess
import sys

import numpy as np
import pytest

from jobledger import trial
from jobledger.adapters.trials.parser import Parser


@pytest.fixture
def reported(tmp_path, monkeypatch):
    monkeypatch.setenv("JOBLEDGER_TRIAL", "0")
    monkeypatch.setenv("JOBLEDGER_METRICS", str(tmp_path / "metrics"))

    def read():
        parser = Parser(has_frames=True)
        parser.feed((tmp_path / "metrics").read_bytes())
        assert not parser.faults
        return parser.steps, parser.final

    return read


def test_it_imports_only_the_standard_library():
    program = (
        "import sys; before = set(sys.modules); import jobledger.trial; "
        "print(*(m for m in set(sys.modules) - before "
        "if m.partition('.')[0] not in sys.stdlib_module_names))"
    )
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert sorted(printed.split()) == ["jobledger", "jobledger.trial"]


def test_outside_an_experiment_it_gives_the_defaults_and_prints(capsys):
    assert trial.parameters({"a-b": 1}, lr=0.1) == {"a-b": 1, "lr": 0.1}
    assert (trial.number(), trial.experiment()) == (None, None)
    trial.report(0.5)
    trial.finish(loss=1)
    assert capsys.readouterr().out == 'jobledger-step: 0.5\njobledger-final: {"loss": 1.0}\n'


def test_a_trials_parameters_outrank_the_defaults(reported, monkeypatch):
    monkeypatch.setenv("JOBLEDGER_PARAMETERS", '{"lr": 0.5}')
    assert (trial.parameters(lr=0.1, epochs=3), trial.number()) == ({"lr": 0.5, "epochs": 3}, 0)


def test_numpys_numbers_and_nan_are_taken(reported):
    for value in (np.float32(0.5), np.array([[2]]), float("nan"), -np.inf):
        trial.report(value)
    trial.finish(np.int64(3), loss=np.float16("nan"))
    steps, final = reported()
    assert [step["default"] for step in steps] == [0.5, 2, None, None]
    assert final == {"default": 3, "loss": None}


@pytest.mark.parametrize("value", [None, "0.5", [1], np.zeros(2)], ids=repr)
def test_what_is_no_number_is_refused_alone_and_left_out_among_others(reported, value):
    with pytest.raises(TypeError, match="a number or a mapping"):
        trial.report(value)
    with pytest.warns(UserWarning, match="'odd' is left out"):
        trial.finish({"loss": 1, "odd": value})
    assert reported() == ([], {"loss": 1})


def test_where_the_file_is_out_of_reach_it_prints(reported, monkeypatch, tmp_path, capfd):
    monkeypatch.setenv("JOBLEDGER_METRICS", str(tmp_path / "absent/metrics"))
    trial.finish(1)
    assert capfd.readouterr().out == "jobledger-final: 1.0\n"
