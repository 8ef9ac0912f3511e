"""Every check of a ledger, while work goes on."""

from collections.abc import Sequence

from jobledger.engine.proof import agreement, tables
from jobledger.engine.proof.files import FileCheck
from jobledger.engine.proof.hashing import Hashing
from jobledger.engine.proof.messages import Chunk, TreeHead, Verdict
from jobledger.engine.proof.tree import Tree
from jobledger.store import log, snapshot
from jobledger.store.database import Database


def verify(database: Database, checkpoints: Sequence[TreeHead]) -> Verdict:
    hashing, files = Hashing(database, Tree(checkpoints)), FileCheck()
    # The followers cost as much as all the rest, so they are checked in halves.
    middle = log.middle_stream(database)
    with (
        agreement.started(database, "followers", "", middle) as of_first_half,
        agreement.started(database, "followers", middle, "") as of_second_half,
        agreement.started(database, "jobs") as of_jobs,
        snapshot.of(database) as frozen,
    ):
        for _ in hashing.read(frozen):
            pass
        for chunk in tables.read(frozen, Chunk):
            files.add(chunk.digest, chunk.chunk, chunk.data)
        findings = [*filter(None, [hashing.mismatch]), *files.finish(), *of_jobs()]
        # On a damaged log the followers' rows are bound to differ, and that is no news.
        if not any(finding.position for finding in findings):
            findings += of_first_half() + of_second_half()
    return hashing.tree.verdict(findings, hashing.hashed, files.count)
