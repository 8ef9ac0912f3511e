from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest

from jobledger import Ledger
from jobledger.domain.errors import NotFound, Refused
from jobledger.domain.job.spec import Spec
from jobledger.domain.job.state import Job

TRUE = Spec(command=("true",))


def test_the_migrations_add_up_to_a_column_for_each_field_of_a_job(ledger, sql):
    ledger.submit(TRUE)
    columns = sql(
        """SELECT column_name FROM information_schema.columns
           WHERE table_schema = 'jobledger' AND table_name = 'jobs'"""
    )
    assert {name for (name,) in columns} == set(Job.__struct_fields__)


def test_a_newer_format_is_refused(ledger, sql):
    ledger.submit(TRUE)
    sql("INSERT INTO jobledger.migrations VALUES (999)")
    with pytest.raises(Refused, match=r"format 999.*upgrade"), Ledger.open() as older:
        older.count()


def test_first_writers_at_once_make_one_ledger(ledger):
    barrier = Barrier(4, timeout=30)

    def write(_):
        with Ledger.open() as own:
            barrier.wait()
            return own.submit(TRUE).id

    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(write, range(4))) == ["1", "2", "3", "4"]
    assert len(list(ledger.audit(type="ledger.created"))) == 1


def test_reading_an_empty_database_creates_nothing(ledger, sql):
    assert list(ledger.jobs()) == list(ledger.audit()) == ledger.sites() == []
    assert ledger.port.workers() == ledger.port.sandboxes() == ledger.port.jobs(["1"]) == []
    assert (ledger.count(), ledger.replay().events, ledger.policy().retries) == (0, 0, 0)
    for ask in (ledger.job, ledger.why, ledger.history, ledger.logs):
        with pytest.raises(NotFound):
            ask(1)
    assert sql("SELECT nspname FROM pg_namespace WHERE nspname = 'jobledger'") == []


def test_a_reader_sees_a_ledger_that_is_made_after_it_connected(ledger):
    assert ledger.count() == 0
    with Ledger.open() as writer:
        writer.submit(TRUE)
    assert ledger.count() == 1
