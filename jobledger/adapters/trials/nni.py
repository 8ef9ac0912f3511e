"""What the `nni` package expects around a trial, and how it writes a metric."""

import json
import os
from contextlib import suppress
from math import nan
from typing import Any

from jobledger.domain.job.events import TrialOf

#: Under a trial's directory. Root loggers write to the log, and on the local platform so does
#: `print`.
PARAMETERS, METRICS, OUTPUT = "parameter.cfg", ".nni/metrics", "nni-output"
LOG_NAME = "trial.log"
LOG = f"{OUTPUT}/{LOG_NAME}"
#: With any of these, it would wait for NNI's own manager.
UNSET = ("NNI_TRIAL_COMMAND_CHANNEL", "REUSE_MODE", "MULTI_PHASE")

_IS_FINAL = {"PERIODICAL": False, "FINAL": True}


def variables(of: TrialOf, job: str, directory: str, prints_metrics: bool) -> dict[str, str]:
    return {
        # On any platform but `local` it prints its metrics.
        "NNI_PLATFORM": "kubeflow" if prints_metrics else "local",
        "NNI_SYS_DIR": directory,
        "NNI_OUTPUT_DIR": f"{directory}/{OUTPUT}",
        "NNI_EXP_ID": str(of.experiment),
        "NNI_TRIAL_JOB_ID": job,
        "NNI_TRIAL_SEQ_ID": str(of.number),
    }


def parameter_file(of: TrialOf) -> str:
    """In ASCII, since it is read in the locale's encoding."""
    record = {"parameter_id": of.number, "parameter_source": "algorithm", "parameter_index": 0}
    return json.dumps(record | {"parameters": json.loads(bytes(of.parameters))})


def left_files(directory: str) -> bool:
    """Whether an ended trial left files of its own in `OUTPUT`. The link for its log is removed."""
    with suppress(OSError):
        if os.path.islink(log := f"{directory}/{LOG}"):
            os.unlink(log)
    with suppress(OSError):
        return bool(os.listdir(f"{directory}/{OUTPUT}"))
    return False


def read(message: bytes) -> tuple[bool, object] | None:
    """Whether it is final, and its value. None if it is no metric; `ValueError` if no message."""
    record = json.loads(message)
    if not (isinstance(record, dict) and isinstance(kind := record.get("type"), str)):
        raise ValueError("it has no type")
    if kind not in _IS_FINAL:
        return None
    value = record.get("value")
    for _ in range(3):
        if isinstance(value, str):
            try:
                value = _decode(value)
            except ValueError:
                break
    return _IS_FINAL[kind], value


def _plain(found: dict[str, Any]) -> object:
    """The number in one of json_tricks's forms. A pickle stays text, and so is no number."""
    try:
        if "__ndarray__" in found:
            value = found["__ndarray__"]
            while isinstance(value, list) and len(value) == 1:
                value = value[0]
            return value
        if "__decimal__" in found:
            return float(found["__decimal__"])
        if "__fraction__" in found:
            return found["numerator"] / found["denominator"]
    except (ArithmeticError, KeyError, TypeError, ValueError):
        return nan
    return found


_decode = json.JSONDecoder(object_hook=_plain).decode
