"""Statements that wait to go with the next one must behave as if each had gone alone."""

from contextlib import closing, suppress

import pytest
from psycopg.errors import UndefinedColumn

from jobledger.domain.errors import Unreachable
from jobledger.domain.job.spec import Spec
from jobledger.store.database import Conflict, Database

ADD = b"INSERT INTO jobledger.unsettled VALUES ($1)"
COUNT = b"SELECT count(*) FROM jobledger.unsettled"


@pytest.fixture
def database(ledger, db):
    ledger.submit(Spec(command=("true",)))
    with closing(Database(db)) as database:
        yield database


def test_every_kind_of_read_sees_what_was_queued_before_it(database):
    with database.transaction():
        database.queue(ADD, b"1")
        assert database.call(COUNT) == [b"1"]
        database.queue(ADD, b"2")
        assert database.value(COUNT.decode()) == 2
        early = database.queue(COUNT, binary=True)
        database.queue(ADD, b"3")
        late = database.queue(COUNT, after_commit=True)
        database.queue(ADD, b"4")
        assert database.rows_of(early) == [(2,)]
    assert database.row_of(late) == [b"4"]


def test_an_error_in_a_queued_statement_stops_the_commit(database):
    with pytest.raises(Conflict), database.transaction():
        for job in (b"1", b"1", b"2"):
            database.queue(ADD, job)
    assert database.call(COUNT) == [b"0"]


@pytest.mark.parametrize("goes_on", [False, True])
def test_a_swallowed_error_comes_back_and_does_not_pass_for_a_commit(database, goes_on):
    with pytest.raises(Conflict, match="unsettled_pkey"), database.transaction():
        database.queue(ADD, b"1")
        with suppress(Conflict):
            database.call(ADD, b"1")
        if goes_on:
            database.call(COUNT)
    assert database.call(COUNT) == [b"0"]


def test_a_transaction_that_fails_before_it_is_sent_does_not_go_on_without_its_begin(database):
    with pytest.raises(Unreachable), database.transaction():
        database.queue(ADD, b"1")
        with suppress(UndefinedColumn):
            database.call(b"SELECT what_cannot_be_prepared")
        database.call(ADD, b"2")
    assert database.call(COUNT) == [b"0"]


def test_what_a_failed_transaction_queued_is_never_sent(database):
    with pytest.raises(ZeroDivisionError), database.transaction():
        database.queue(ADD, b"1")
        raise ZeroDivisionError
    assert database.call(COUNT) == [b"0"]


def test_a_connection_lost_among_queued_statements_is_opened_again(database):
    with pytest.raises(Unreachable), database.transaction():
        database.queue(ADD, b"1")
        database.queue(b"SELECT pg_terminate_backend(pg_backend_pid())")
        database.queue(ADD, b"2")
    assert database.call(COUNT) == [b"0"]


def test_prepared_statements_outlast_a_change_of_the_schema(database):
    with database.transaction():
        for _ in range(10):
            database.rows("SELECT 1")
        database.rows("ALTER TABLE jobledger.unsettled SET (fillfactor = 90)")
    with database.transaction():
        database.queue(ADD, b"1")
    assert database.call(COUNT) == [b"1"]
