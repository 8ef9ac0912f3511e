"""The variables that tell a job which trial it runs."""

import json
import re

from jobledger import trial
from jobledger.domain.job.events import TrialOf

_NOT_IN_A_NAME = re.compile(r"[^A-Za-z0-9_]")


def of_trial(of: TrialOf) -> dict[str, str]:
    text = bytes(of.parameters).decode()
    found = {
        trial.EXPERIMENT: str(of.experiment),
        trial.NUMBER: str(of.number),
        trial.PARAMETERS: text,
    }
    for name, value in json.loads(text).items():
        # A shell drops a variable that it could not name.
        variable = f"PARAM_{_NOT_IN_A_NAME.sub('_', name)}"
        if variable not in found or variable == f"PARAM_{name}":
            is_plain = isinstance(value, str) and "\0" not in value
            found[variable] = value if is_plain else json.dumps(value, ensure_ascii=False)
    return found
