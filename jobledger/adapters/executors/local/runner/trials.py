"""Setting the scene for a job that runs a trial."""

import os
from collections.abc import Callable
from math import nan

from msgspec import Raw

from jobledger.adapters.executors.local import wire
from jobledger.adapters.trials import nni, variables
from jobledger.domain import strict_json
from jobledger.domain.errors import BadInput
from jobledger.domain.trial.metrics import metrics_of
from jobledger.trial import METRICS, finish


def set_up(task: wire.Task, env: dict[str, str], path_of: Callable[[str], str]) -> dict[str, str]:
    """Fill a command's trial directory, and give all its variables. `path_of` takes a stream."""
    trial = task.trial
    assert trial is not None and trial.directory is not None
    directory, prints_metrics = trial.directory, trial.metrics is None
    os.mkdir(directory, 0o700)
    for name in (nni.METRICS, nni.LOG):
        os.mkdir(f"{directory}/{os.path.dirname(name)}")
    with open(f"{directory}/{nni.PARAMETERS}", "w") as file:
        file.write(nni.parameter_file(trial.of))
    # NNI appends to its log, which thus is the job's output. Where it prints its metrics, the log
    # holds no prints, and must not come between the pieces of a line.
    os.symlink(path_of("stderr" if prints_metrics else "stdout"), f"{directory}/{nni.LOG}")
    kept = {name: value for name, value in env.items() if name not in nni.UNSET}
    return kept | _variables(trial) | nni.variables(trial.of, task.job, directory, prints_metrics)


def swap_variables(
    trial: wire.Trial | None, displaced: dict[str, str | None]
) -> dict[str, str | None]:
    """Put a function's trial in place of the last one's, and give what its variables displace."""
    own = _variables(trial) if trial else {}
    before = {name: displaced.get(name, os.environ.get(name)) for name in own}
    for name, value in (displaced | own).items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    return before


def result(value: object, most_inline: int) -> Raw:
    """A trial may return NaN or a NumPy scalar, which JSON has no place for."""
    try:
        encoded = strict_json.encode(value)
    except BadInput:
        if not (metrics := metrics_of(value)):
            raise
        encoded = strict_json.encode(metrics)
    if len(encoded) > most_inline and (metrics := metrics_of(value)):
        # It is kept as a file, where the ledger does not look for a final metric.
        finish({key: nan if each is None else each for key, each in metrics.items()})
    return encoded


def _variables(trial: wire.Trial) -> dict[str, str]:
    return variables.of_trial(trial.of) | ({METRICS: trial.metrics} if trial.metrics else {})
