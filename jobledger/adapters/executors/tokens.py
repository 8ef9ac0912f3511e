"""The name by which an attempt is found again, under another scheduler."""

import hashlib
import re

from jobledger.adapters.executors.contract import AttemptId

_TOKEN = re.compile(r"jl-(\d+)(?:x(\d+))?-(\d+)-[0-9a-f]{10}", re.ASCII)


def token(ledger: str, id: AttemptId) -> str:
    """Every worker would give an attempt this name, so it is made once however often it is sent."""
    job, attempt = id
    return f"jl-{job.replace('[', 'x').rstrip(']')}-{attempt}-{digest(f'{ledger}/{job}/{attempt}')}"


def attempt_of(ledger: str, name: str) -> AttemptId | None:
    """None unless it is one of this ledger's tokens."""
    if not (found := _TOKEN.fullmatch(name)):
        return None
    id = found[1] + (f"[{found[2]}]" if found[2] else ""), int(found[3])
    return id if token(ledger, id) == name else None


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:10]
