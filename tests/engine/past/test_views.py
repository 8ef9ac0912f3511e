import os
import re
from datetime import UTC, datetime
from pathlib import Path

import psycopg
import pytest
from msgspec import Raw
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from jobledger import BadInput, Ledger, Refused
from jobledger.domain.job.events import Outcome
from jobledger.domain.job.spec import Spec

JOB = Spec(command=("true",))


@pytest.fixture
def role():
    return f'Reader "{os.urandom(4).hex()}" 100%'


@pytest.fixture
def read(db, cli, ledger, role):
    """Runs a statement in a real login of the reader's role."""
    assert cli.json("db reader", role)[0]["created"]
    with psycopg.connect(make_conninfo(db, user=role), autocommit=True) as connection:
        yield lambda statement: connection.execute(statement).fetchall()


def test_a_reader_sees_jobs_attempts_and_usage_with_real_times(read, ledger, scheduler, submit):
    times = "2016-06-14T20:00", "2016-06-14T21:00", "2016-06-15T01:00"
    scheduler.ran(*times, owner="ann", cpus=10, used={"cpu_seconds": 8 * 3600})
    ledger.retract(scheduler.ran(*times))
    submit(array="1-2")
    ledger.port.past.catch_up()
    assert read("SELECT id, state, submitted_at, cpus FROM jobs ORDER BY number, element") == [
        (job.id, job.state, job.submitted_at, job.cpus) for job in ledger.jobs()
    ]
    assert read("SELECT job, attempt, ended_at, wait_seconds FROM attempts") == [
        ("1", 1, datetime(2016, 6, 15, 1, tzinfo=UTC), 3600)
    ]
    assert read(
        "SELECT day, owner, jobs, allocated_core_hours, consumed_cpu_hours FROM usage ORDER BY day"
    ) == [
        (datetime(2016, 6, 14, tzinfo=UTC), "ann", 1, 30, 6),
        (datetime(2016, 6, 15, tzinfo=UTC), "ann", 1, 10, 2),
    ]
    assert read("SELECT position, occurred_at, recorded_at, actor FROM events ORDER BY 1") == [
        (e.position, e.occurred_at, e.recorded_at, e.actor) for e in ledger.audit()
    ]


def test_the_views_say_how_current_they_are(read, ledger, scheduler, submit, cli):
    scheduler.ran("2016-06-14T20:00", "2016-06-14T21:00")
    cli("db", "catch-up")
    *_, last = ledger.audit()
    submit()
    behind = ledger.port.head() - last.position
    assert read("SELECT * FROM freshness") == [(last.position, behind, last.recorded_at)]
    for view in ("attempts", "usage"):
        assert read(f"SELECT current_to FROM {view}") == [(last.recorded_at,)]


def test_a_reader_can_reach_no_table_and_change_nothing(read, sql, submit):
    submit()
    tables = sql(
        "SELECT table_name FROM information_schema.tables WHERE table_schema = 'jobledger'"
    )
    assert {("blobs",), ("private_environments",), ("live_output",)} < set(tables)
    for statement in [
        *(f"SELECT * FROM jobledger.{table}" for (table,) in tables),
        "DELETE FROM jobs",
        "CREATE TABLE jobledger_views.mine ()",
    ]:
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            read(statement)


def test_the_events_view_survives_a_nul_in_a_payload(read, submit, worker):
    id = submit()
    worker.claim()
    worker.end(id, outcome=Outcome(result=Raw(rb'["a\u0000", "\\u0000", "\\\u0000"]')))
    assert read("SELECT data #> '{outcome,result}' FROM events WHERE type = 'job.succeeded'") == [
        (["a\ufffd", "\\u0000", "\\\ufffd"],)
    ]


def test_a_role_that_would_see_more_or_has_no_usable_name_is_refused(ledger, sql):
    with pytest.raises(Refused, match="own tables"):
        ledger.port.past.grant_views(sql("SELECT session_user")[0][0])
    for name in ("public", "pg_monitor", "", "x" * 64):
        with pytest.raises(BadInput):
            ledger.port.past.grant_views(name)


@pytest.fixture
def humble(db, sql):
    """The URL of a role that was given a schema, and can create neither schemas nor roles."""
    name = f"owner_{os.urandom(4).hex()}"
    sql(f"CREATE ROLE {name} LOGIN; CREATE SCHEMA jobledger AUTHORIZATION {name}")
    return make_conninfo(db, user=name)


def test_a_ledger_works_for_an_owner_who_cannot_create_schemas_or_roles(humble, sql):
    owner = conninfo_to_dict(humble)["user"]
    with Ledger.open(humble) as ledger:
        ledger.submit(JOB)
        assert ledger.usage().rows[0]["jobs"] == 1
        with pytest.raises(Refused, match="CREATE SCHEMA jobledger_views"):
            ledger.port.past.grant_views(f"{owner}_reader")
        sql(f"CREATE SCHEMA jobledger_views AUTHORIZATION {owner}")
        with pytest.raises(Refused, match="CREATE ROLE"):
            ledger.port.past.grant_views(f"{owner}_reader")
        sql(f"CREATE ROLE {owner}_reader LOGIN")
        assert not ledger.port.past.grant_views(f"{owner}_reader")
    with psycopg.connect(make_conninfo(humble, user=f"{owner}_reader")) as reader:
        assert reader.execute("SELECT id FROM jobledger_views.jobs").fetchall() == [("1",)]


def test_an_actor_is_the_authenticated_role_and_cannot_be_typed_in(humble, cli, monkeypatch):
    for variable in ("USER", "LOGNAME", "PGAPPNAME"):
        monkeypatch.setenv(variable, "mallory")
    with Ledger.open(humble) as ledger:
        job = ledger.submit(Spec(command=("true",), owner="mallory"))
        cli("cancel", job.id, "--db", humble, "--reason", '","actor":"mallory')
        assert ledger.job(job.id).owner == "mallory"
        assert {event.actor for event in ledger.audit()} == {conninfo_to_dict(humble)["user"]}


def test_the_views_have_the_documented_columns(read):
    page = (Path(__file__).parents[3] / "docs/audit.md").read_text().partition("## SQL views")[2]
    documented = re.findall(r"(?m)^\| `(\w+)` \|[^|]*\| `([\w ]+)` \|$", page)
    assert dict(documented) == dict(
        read(
            """SELECT table_name, string_agg(column_name, ' ' ORDER BY ordinal_position)
               FROM information_schema.columns WHERE table_schema = 'jobledger_views' GROUP BY 1"""
        )
    )
