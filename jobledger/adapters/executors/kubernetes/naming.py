"""The names and labels by which an attempt's objects are found again."""

from jobledger.adapters.executors.contract import Workplace
from jobledger.adapters.executors.tokens import digest

SITE, WORKER, ATTEMPT, ROLE = (
    f"jobledger/{name}" for name in ("site", "worker", "attempt", "role")
)
#: The role and the container of a job that has no roles, and the container that unpacks files.
PLAIN, UNPACK = "job", "unpack"


def worker_labels(workplace: Workplace) -> dict[str, str]:
    """Digests, since a label holds only 63 characters of a small alphabet."""
    return {
        "app.kubernetes.io/managed-by": "jobledger",
        SITE: digest(f"{workplace.ledger}/{workplace.site.name}"),
        WORKER: digest(workplace.token),
    }
