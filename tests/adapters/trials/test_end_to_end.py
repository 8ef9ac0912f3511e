"""From a trial's code to the ledger, through a real worker."""

import json
import sys

import pytest
from msgspec import Raw

from jobledger import read_file
from jobledger.adapters.client import context
from jobledger.domain.event import PRESENT
from jobledger.domain.experiment.plan import Plan, Tuning
from jobledger.domain.job.spec import Spec
from jobledger.engine.experiments.messages import Launch

CODE = """
import numpy
from jobledger import trial

def fit(x):
    trial.report(x + 1)
    return numpy.float32(x if x > 1 else "nan")

if __name__ == "__main__":
    trial.finish(fit(**trial.parameters()))
"""
SHELL = """
echo jobledger-step: $((PARAM_x + 1))
if [ $PARAM_x = 1 ]; then printf 'jobledger-final: 0'; else echo jobledger-final: $PARAM_x; fi
"""


@pytest.mark.parametrize(
    "job",
    [
        Spec(function="fit:fit"),
        Spec(command=(sys.executable, "fit.py")),
        Spec(command=("/bin/sh", "-c", SHELL)),
    ],
    ids=["function", "module", "shell"],
)
def test_steps_are_recorded_and_nan_or_a_torn_line_is_never_the_best(ledger, workdir, job):
    (workdir / "fit.py").write_text(CODE)
    space = Raw(b'{"x": {"_type": "choice", "_value": [1, 2, 3]}}')
    port = ledger.port.experiments
    port.start(Launch(Plan(space, job, tuner=Tuning("grid")), context.capture(False)))
    ledger.work(until_idle=True, slots=2)
    found = {
        json.loads(bytes(each.trial.parameters))["x"]: (
            each.state,
            port.curve(1, n, PRESENT).values,
        )
        for n, each in enumerate(port.trials(1, -1, PRESENT))
    }
    assert found == {1: ("failed", [2]), 2: ("succeeded", [3]), 3: ("succeeded", [4])}
    assert port.overview(1, PRESENT).best.value == 2


def test_a_schedulers_script_can_be_a_trial(ledger, workdir):
    (workdir / "fit.slurm").write_text(
        "#!/bin/sh\n#SBATCH -J fit\necho jobledger-final: $PARAM_x\n"
    )
    [job] = read_file("fit.slurm").specs
    space = Raw(b'{"x": {"_type": "choice", "_value": [7]}}')
    port = ledger.port.experiments
    port.start(Launch(Plan(space, job, tuner=Tuning("grid")), context.capture(False)))
    ledger.work(until_idle=True, slots=2)
    assert port.overview(1, PRESENT).best.value == 7
    assert (workdir / "slurm-1.out").read_text() == "jobledger-final: 7\n"
