"""Servers that are not set up as the private one is."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg
import pytest

from jobledger import JobSpec, Ledger, Refused
from jobledger.bootstrap import Installation

TRUE = JobSpec(command=["true"])


@pytest.fixture
def configure(sql):
    [(name,)] = sql("SELECT current_database()")
    return lambda setting: sql(f"ALTER DATABASE {name} SET {setting}")


@pytest.mark.parametrize("level", ["repeatable read", "serializable"])
def test_submitters_take_turns_whatever_the_default_isolation(configure, level):
    configure(f"default_transaction_isolation = '{level}'")

    def submit(_):
        with Ledger.open() as own:
            return [int(own.submit(TRUE).id) for _ in range(30)]

    with ThreadPoolExecutor(4) as pool:
        ids = [id for some in pool.map(submit, range(4)) for id in some]
    assert sorted(ids) == list(range(1, 121))


def test_another_way_to_print_bytes_is_no_damage(configure):
    configure("bytea_output = escape")
    with Ledger.open() as ledger:
        ledger.submit(TRUE)
        ledger.usage(["owner"])
        assert ledger.verify().ok


def test_a_server_that_is_too_old_is_named(db, monkeypatch):
    monkeypatch.setattr(psycopg.ConnectionInfo, "server_version", 130021)
    with pytest.raises(Refused, match=r"PostgreSQL 13.*14 or later"), Ledger.open() as ledger:
        ledger.submit(TRUE)


def test_a_standby_can_be_waited_on(private_cli):
    private_cli("submit", "--", "true")
    private_cli("db", "stop")
    Path(Installation().server.data, "standby.signal").touch()
    with Ledger.open() as ledger, pytest.raises(TimeoutError):
        ledger.wait(1, timeout=0.3)
