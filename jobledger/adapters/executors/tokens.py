"""The name by which an attempt is found again, under another scheduler."""

import hashlib
import re
from collections.abc import Collection

from jobledger.adapters.executors.contract import AttemptId
from jobledger.domain.job.state import ACTIVE
from jobledger.engine.port import Port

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


def ended(port: Port, ids: Collection[AttemptId]) -> set[AttemptId]:
    """Only on the ledger's word: a job that it does not show is left alone."""
    jobs = port.jobs(list({job for job, _ in ids}))
    last_ended = {job.id: job.attempt - (job.state in ACTIVE) for job in jobs}
    return {(job, attempt) for job, attempt in ids if attempt <= last_ended.get(job, 0)}


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:10]
