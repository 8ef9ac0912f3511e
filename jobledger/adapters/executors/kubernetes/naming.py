"""The names and labels by which an attempt's objects are found again."""

import hashlib
import re

from jobledger.adapters.executors.contract import AttemptId, Workplace

SITE, WORKER, ATTEMPT, ROLE = (
    f"jobledger/{name}" for name in ("site", "worker", "attempt", "role")
)
#: The role and the container of a job that has no roles, and the container that unpacks files.
PLAIN, UNPACK = "job", "unpack"

_TOKEN = re.compile(r"jl-(\d+)(?:x(\d+))?-(\d+)-[0-9a-f]{10}", re.ASCII)


def token(ledger: str, id: AttemptId) -> str:
    """Every worker would give an attempt this name, so it is made once however often it is sent."""
    job, attempt = id
    return f"jl-{job.replace('[', 'x').rstrip(']')}-{attempt}-{_short(f'{ledger}/{job}/{attempt}')}"


def attempt_of(ledger: str, name: str) -> AttemptId | None:
    """None unless it is one of this ledger's tokens."""
    if not (found := _TOKEN.fullmatch(name)):
        return None
    id = found[1] + (f"[{found[2]}]" if found[2] else ""), int(found[3])
    return id if token(ledger, id) == name else None


def worker_labels(workplace: Workplace) -> dict[str, str]:
    """Digests, since a label holds only 63 characters of a small alphabet."""
    return {
        "app.kubernetes.io/managed-by": "jobledger",
        SITE: _short(f"{workplace.ledger}/{workplace.site.name}"),
        WORKER: _short(workplace.token),
    }


def _short(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:10]
