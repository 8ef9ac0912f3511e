"""What SageMaker makes for each type of step, and the names that an attempt gives it."""

import hashlib
import re
from typing import NamedTuple

from jobledger.adapters.executors import tokens
from jobledger.adapters.executors.contract import AttemptId
from jobledger.engine.messages import Order

_LONGEST_NAME = 63


class Kind(NamedTuple):
    """Its calls and fields are all named after its noun."""

    noun: str
    #: Where a job's request has its instances. None for what is only a record.
    cluster: tuple[str, ...] | None = None
    role: str | None = None

    @property
    def name(self) -> str:
        return f"{self.noun}Name"

    @property
    def status(self) -> str:
        return f"{self.noun}Status"

    @property
    def log_group(self) -> str:
        return f"/aws/sagemaker/{self.noun}s"

    def time(self, which: str) -> str:
        return f"{self.noun.removesuffix('Job')}{which}Time"


PROCESSING = Kind("ProcessingJob", ("ProcessingResources", "ClusterConfig"), "RoleArn")
TRAINING = Kind("TrainingJob", ("ResourceConfig",), "RoleArn")
TRANSFORM = Kind("TransformJob", ("TransformResources",))
MODEL = Kind("Model", role="ExecutionRoleArn")
PACKAGE = Kind("ModelPackage")
JOBS = (PROCESSING, TRAINING, TRANSFORM)
_OF_STEPS = {"Training": TRAINING, "Transform": TRANSFORM, "Model": MODEL, "RegisterModel": PACKAGE}


def of(order: Order) -> Kind:
    return _OF_STEPS.get(order.spec.work.type, PROCESSING) if order.spec.work else PROCESSING


def is_plain(order: Order) -> bool:
    return order.spec.work is None or order.spec.work.type == "Job"


def name(token: str, order: Order) -> str:
    """The token makes it the attempt's own, and the job's name is for those who read a console."""
    words = re.findall(r"[A-Za-z0-9]+", order.spec.name or "")
    return "-".join((token, *words))[:_LONGEST_NAME].rstrip("-")


def client_token(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()[:32]


def attempt_of(ledger: str, name: str) -> AttemptId | None:
    return tokens.attempt_of(ledger, "-".join(name.split("-")[:4]))
