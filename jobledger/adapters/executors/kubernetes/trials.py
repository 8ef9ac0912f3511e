"""What a trial's pods get. They share no file with the worker, so metrics go by their log."""

from typing import NamedTuple

from jobledger.adapters.executors.kubernetes.mounts import Mounts
from jobledger.adapters.executors.kubernetes.settings import WORK
from jobledger.adapters.trials import nni, variables
from jobledger.engine.messages import Order

_DIRECTORY = "/jobledger/trial"
#: NNI's log becomes stderr, if Python can append to that: before 3.7.6 it cannot to a pipe.
_START = f"""\
printf %s "$0" > "$NNI_SYS_DIR/{nni.PARAMETERS}" && mkdir -p "$NNI_OUTPUT_DIR" || exit
python3 -ISc 'open("/dev/fd/3", "a")' 3>&2 2>/dev/null &&
  ln -s /dev/stderr "$NNI_OUTPUT_DIR/{nni.LOG_NAME}" 2>/dev/null
unset {" ".join(nni.UNSET)}
exec "$@"
"""


class Trial(NamedTuple):
    env: dict[str, str]
    #: What goes before a command, and the variables that need it. Without its file of parameters
    #: NNI would wait for ever, so an image's own entry point gets neither.
    start: tuple[str, ...]
    nni_env: dict[str, str]


def set_up(order: Order, mounts: Mounts, is_work_kept: bool) -> Trial | None:
    if (of := order.trial) is None:
        return None
    mounts.mount(_DIRECTORY, {"emptyDir": {}})
    nni_env = nni.variables(of, order.job, _DIRECTORY, prints_metrics=True)
    if is_work_kept:
        nni_env["NNI_OUTPUT_DIR"] = f"{WORK}/{nni.OUTPUT}"
    return Trial(variables.of_trial(of), ("/bin/sh", "-c", _START, nni.parameter_file(of)), nni_env)
