"""Trials on this machine, beyond what every executor must do."""

import os
import sys

import pytest
from msgspec import json

from jobledger.adapters.executors.local import collection
from jobledger.adapters.executors.local.executor import LocalExecutor
from jobledger.domain.job.events import Cause
from jobledger.domain.job.spec import Role
from tests.adapters.executors.contract import OnBench
from tests.adapters.trials.recording import FINAL, RECORDED, STEPS

FUNCTIONS = """
import os
from jobledger import trial

def look():
    for step in range(trial.parameters(steps=0)["steps"]):
        trial.report(step)
    return [os.getpid(), trial.number(), os.environ.get("PARAM_steps"), os.environ.get("PARAM_x")]

def diverge():
    import numpy
    return {"default": numpy.float32(0.5), "loss": float("nan")}

def wordy():
    return {"default": 2, "notes": "x" * 5000}

def die():
    trial.report(1)
    os._exit(3)
"""


def python(program):
    return f"{sys.executable} -c 'from jobledger import trial\n{program}'"


def values(bench, job="1"):
    return [step["default"] for step in bench.metrics(job)[0]]


class TestLocalTrials(OnBench):
    make_executor = LocalExecutor

    @pytest.fixture(autouse=True)
    def _functions(self, workdir):
        (workdir / "tuned.py").write_text(FUNCTIONS)

    def test_an_nni_trials_metrics_prints_and_files_are_kept(self, bench, tmp_path):
        bench.start(
            f"cat {RECORDED}/metrics >> $NNI_SYS_DIR/.nni/metrics; cd $NNI_OUTPUT_DIR; "
            'echo "$NNI_PLATFORM $NNI_EXP_ID $NNI_TRIAL_JOB_ID $NNI_TRIAL_SEQ_ID$REUSE_MODE" '
            ">> trial.log; echo weights > model.txt",
            parameters={}, env={"REUSE_MODE": "true"},
        )  # fmt: skip
        end = bench.end()
        assert bench.metrics() == (STEPS, FINAL)
        assert bench.text(end, "stdout") == b"local 3 1 5\n"
        assert b"pickled" in bench.text(end, "stderr")
        assert bench.text(end, "output") == b"weights\n"
        assert end.outcome.files[-1].name == "nni-output/model.txt"
        assert not list((tmp_path / "executor").glob("job-*"))

    def test_the_module_reports_wherever_stdout_goes(self, bench):
        program = python('trial.report(1); trial.finish(trial.parameters()["x"])')
        bench.start(f"{program} > /dev/null", parameters={"x": 2})
        assert not bench.end().outcome.files
        assert bench.metrics() == ([{"default": 1}], {"default": 2})

    @pytest.mark.parametrize(
        "command",
        [
            "seq -f 'jobledger-step: %.0f' 100000",
            python("for n in range(100000): trial.report(n + 1)"),
        ],
        ids=["stdout", "module"],
    )
    def test_a_hundred_thousand_steps_outlast_the_cap_on_output(self, bench, monkeypatch, command):
        monkeypatch.setattr(collection, "LARGEST", 1000)
        monkeypatch.setattr(collection, "_MOST_LIVE", 1000)
        bench.start(command, parameters={})
        assert all(file.size <= 1000 for file in bench.end().outcome.files)
        assert values(bench) == list(range(1, 100_001))

    def test_trials_that_name_one_output_file_keep_their_own_metrics(self, bench, workdir):
        meet = "until [ -e 1 ] && [ -e 2 ]; do sleep 0.02; done"
        for job in "12":
            command = f"touch {job}; {meet}; echo jobledger-step: {job}; sleep 0.2"
            bench.start(command, job, parameters={}, stdout="out")
        assert [bench.end(job).cause for job in "12"] == [None, None]
        assert (values(bench, "1"), values(bench, "2")) == ([1], [2])
        assert (workdir / "out").read_text().count("jobledger-step") == 2

    def test_only_the_chief_counts(self, bench):
        command = python('import os; trial.report(int(os.environ["RANK"]) + 7)')
        command += f"; cat {RECORDED}/stdout; [ $NNI_PLATFORM != local ]"
        roles = Role("worker", replicas=2), Role("master")
        bench.start(command, parameters={}, framework="pytorch", roles=roles)
        assert bench.end().cause is None
        assert bench.metrics() == ([{"default": 7}, *STEPS], FINAL)

    def test_steps_survive_a_walltime(self, bench):
        bench.start("echo jobledger-step: 1; sleep 600", parameters={}, walltime=0.5)
        assert (bench.end().cause, values(bench)) == (Cause.WALLTIME, [1])

    def test_functions_in_one_process_see_only_their_own_trial(self, bench, tmp_path):
        seen = []
        for job, parameters in zip(
            "123", [{"steps": 2, "x": "a"}, {"steps": 1}, None], strict=True
        ):
            bench.start(
                None, job, parameters=parameters, function="tuned:look", env={"PARAM_x": "own"}
            )
            seen.append(json.decode(bench.end(job).outcome.result))
        pid = seen[0][0]
        assert seen == [[pid, 5, "2", "a"], [pid, 5, "1", "own"], [pid, None, None, "own"]]
        assert [values(bench, job) for job in "123"] == [[0, 1], [0], []]
        assert not [name for name in os.listdir(tmp_path / "executor") if "trial" in name]

    def test_a_function_may_return_nan_and_numpys_numbers(self, bench):
        bench.start(None, parameters={}, function="tuned:diverge")
        assert json.decode(bench.end().outcome.result) == {"default": 0.5, "loss": None}

    def test_a_result_too_large_for_its_report_is_still_the_final_metric(self, bench):
        bench.start(None, parameters={}, function="tuned:wordy")
        assert len(json.decode(bench.text(bench.end(), "result"))["notes"]) == 5000
        assert bench.metrics() == ([], {"default": 2})

    def test_steps_survive_a_functions_death(self, bench):
        bench.start(None, parameters={}, function="tuned:die")
        assert (bench.end().outcome.exit_code, values(bench)) == (3, [1])
