import re
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from jobledger import Ledger
from jobledger.domain.errors import BadInput
from jobledger.domain.event import Fact
from jobledger.domain.job.spec import Spec
from jobledger.domain.worker import WorkerLeft
from jobledger.engine.messages import AuditQuery
from jobledger.store import log
from jobledger.store.database import Conflict, Database

TRUE = Spec(command=("true",))


def events(ledger):
    return ledger.port.audit(AuditQuery(), 0).events


def append(db, stream, at):
    database, batch = Database(db), log.Batch()
    batch.add(stream, 1, Fact(at, WorkerLeft("done")))
    try:
        log.append(database, batch)
    finally:
        database.close()


@pytest.mark.parametrize(
    "statement", ["UPDATE {} SET topic = 'x'", "DELETE FROM {}", "TRUNCATE {}"]
)
def test_the_database_refuses_to_change_the_log(ledger, sql, statement):
    ledger.submit(TRUE)
    before = events(ledger)
    with pytest.raises(psycopg.errors.InsufficientPrivilege, match="append-only"):
        sql(statement.format("jobledger.ledger_events"))
    assert events(ledger) == before


def test_concurrent_writers_leave_no_gap_in_positions_or_job_numbers(ledger):
    def write(writer):
        ids = []
        with Ledger.open() as own:
            for n in range(10):
                key = f"{writer}-{n}" if n % 2 else None
                specs = [Spec(command=("true",), name=str(writer))] * (300 if n == 4 else 3)
                ids += [receipt.id for receipt in own.submit_many(specs, key=key)]
                own.cancel(ids[-1])
                with pytest.raises(BadInput):
                    own.submit(Spec(command=("true",), name="\0"))
        return ids

    with ThreadPoolExecutor(4) as pool:
        written = list(pool.map(write, range(4)))
    assert sorted(int(id) for ids in written for id in ids) == list(range(1, 4 * 327 + 1))
    for writer, ids in enumerate(written):
        assert [job.id for job in ledger.jobs(name=str(writer))] == ids
    found = events(ledger)
    assert [event.position for event in found] == list(range(1, ledger.port.head() + 1))
    assert [e.recorded_at for e in found] == sorted(e.recorded_at for e in found)
    assert ledger.rebuild().differences == 0


def test_a_streams_version_is_written_once(ledger, db):
    ledger.submit(TRUE)
    append(db, "worker-1", 0)
    with pytest.raises(Conflict):
        append(db, "worker-1", 0)


def test_recorded_at_does_not_decrease_when_the_clock_is_behind_the_log(ledger, db):
    ledger.submit(TRUE)
    ahead = ledger.port.now() + 3_600_000_000
    append(db, "worker-1", ahead)
    ledger.cancel(1)
    assert [event.recorded_at for event in events(ledger)[-2:]] == [ahead, ahead]


def test_the_actor_is_the_database_role(ledger, db, sql):
    ledger.submit(TRUE)
    sql('CREATE ROLE "zoë""s" LOGIN SUPERUSER')
    try:
        with Ledger.open(re.sub("user=[^&]*", "user=zo%C3%AB%22s", db)) as hers:
            hers.cancel(1)
    finally:
        sql('DROP ROLE "zoë""s"')
    [(role,)] = sql("SELECT session_user")
    assert [event.actor for event in ledger.history(1)] == [role, role, 'zoë"s']
