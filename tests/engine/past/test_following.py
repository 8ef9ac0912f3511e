import time
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from jobledger import JobSpec, Ledger
from jobledger.adapters.commands import catching_up
from jobledger.adapters.worker import following
from jobledger.domain.event import Fact
from jobledger.domain.job import events
from jobledger.domain.job.spec import Spec
from jobledger.projections.past import follower

TABLES = [f"SELECT * FROM jobledger.{table} ORDER BY number, element" for table in follower.TABLES]


def test_catching_up_goes_in_bounded_steps_and_says_so_when_it_is_long(ledger, monkeypatch, capsys):
    monkeypatch.setattr(follower, "STEP", 10)
    ledger.submit_many([Spec(command=("true",))] * 20)
    progress = ledger.port.past.catch_up()
    assert (progress.position, progress.is_done) == (10, False)
    monkeypatch.setattr(catching_up, "_PATIENCE", 0)
    assert catching_up.catch_up(ledger) == progress.head
    assert capsys.readouterr().err == f"Catching up with the log: 20 of {progress.head} events.\n"


def test_followers_and_writers_never_wait_for_each_other(ledger, submit, db):
    submit()
    with psycopg.connect(db) as follower_in_mid_step:
        follower_in_mid_step.execute("SELECT FROM jobledger.followed FOR UPDATE")
        ledger.cancel(submit())
        assert ledger.port.past.catch_up().position == 0
    with psycopg.connect(db) as writer:
        writer.execute("SELECT jobledger.lock(1), jobledger.lock(2)")
        assert ledger.counts(as_of="now") == {"waiting": 1, "cancelled": 1}


def test_a_name_that_postgresql_cannot_hold_does_not_stop_the_followers(ledger, scheduler):
    [first] = scheduler.facts("2016-06-14T10:00", name="a\\u0000\0", polled=True)
    better = Fact(first.occurred_at + 1, events.Submitted(sighting=events.Sighting(name="plain")))
    scheduler.deliver({1: [first, better]})
    assert ledger.count(as_of="2016-06-14T10:00Z", name="a\\u0000\ufffd") == 1
    assert ledger.port.past.compare().count == 0


@pytest.mark.parametrize(
    ("damage", "differing"),
    [
        (r"UPDATE jobledger.timeline SET codes = '\x00' WHERE number = 1", {"1"}),
        ("UPDATE jobledger.timeline SET last_position = 999 WHERE element = 2", {"2[2]"}),
        ("UPDATE jobledger.attempts SET cpus = 64 WHERE number = 1", {"1"}),
        ("UPDATE jobledger.attempts SET number = 9 WHERE number = 1", {"1", "9"}),
        ("INSERT INTO jobledger.attempts SELECT * FROM jobledger.attempts WHERE number = 1", {"1"}),
        ("TRUNCATE jobledger.timeline", {"1", "2[1]", "2[2]"}),
    ],
)
def test_a_damaged_read_model_is_rebuilt_and_the_differences_shown(
    ledger, submit, worker, sql, damage, differing
):
    submit(), submit(array="1-2")
    worker.end(*worker.claim(1))
    ledger.port.past.catch_up()
    sound = list(map(sql, TABLES))
    sql(damage)
    damaged = list(map(sql, TABLES))
    assert set(ledger.port.past.compare().jobs) == differing
    assert list(map(sql, TABLES)) == damaged
    rebuilt = ledger.rebuild()
    assert (set(rebuilt.differing), rebuilt.differences) == (differing, len(differing))
    assert list(map(sql, TABLES)) == sound


@pytest.mark.parametrize(
    "damage", ["DELETE FROM jobledger.followed", "UPDATE jobledger.followed SET position = 999"]
)
def test_a_rebuild_finds_a_lost_position_again(ledger, submit, sql, damage):
    submit()
    sql(damage)
    ledger.rebuild()
    submit()
    assert ledger.count(as_of="now") == 2


def test_a_rebuild_of_one_projection_counts_only_its_own(ledger, submit, sql, cli):
    submit(), submit(), submit()
    ledger.port.past.catch_up()
    for number, table in enumerate(("jobs", "timeline", "attempts"), 1):
        sql(f"UPDATE jobledger.{table} SET name = 'damaged' WHERE number = {number}")
    assert cli.json("replay", "--rebuild", "timeline")[0]["differing"] == ["2"]
    assert cli.json("replay", "--rebuild")[0]["differences"] == 2


def test_a_rebuild_that_dies_in_mid_write_leaves_every_row_in_place(
    ledger, submit, sql, monkeypatch
):
    submit()
    ledger.port.past.catch_up()
    sql("UPDATE jobledger.attempts SET name = 'damaged'")
    before, replace = list(map(sql, TABLES)), follower.replace

    def die_after_deleting(database, streams, rows):
        replace(database, streams, {table: [] for table in rows})
        assert list(map(sql, TABLES)) == before
        raise KeyboardInterrupt

    monkeypatch.setattr(follower, "replace", die_after_deleting)
    with pytest.raises(KeyboardInterrupt):
        ledger.port.past.rebuild()
    assert list(map(sql, TABLES)) == before


def test_work_that_goes_on_meanwhile_is_never_taken_for_damage(ledger, submit, puppet):
    submit(hold=True)

    def work():
        with Ledger.open() as own:
            worker = puppet(own.port)
            for n in range(60):
                own.submit(Spec(command=("true",)))
                own.port.past.catch_up()
                worker.end(*worker.claim(1))
                assert own.count(state="succeeded", as_of="in 1h") == n + 1

    with ThreadPoolExecutor() as pool:
        writer = pool.submit(work)
        while not writer.done():
            assert ledger.port.past.rebuild().count == ledger.port.past.compare().count == 0
        writer.result()


def test_a_worker_keeps_the_followers_and_the_hashes_current(ledger, db, monkeypatch):
    monkeypatch.setattr(following, "_EVERY", 0.02)
    ledger.cancel(*(job.id for job in ledger.submit_many([Spec(command=("true",))] * 100)))
    job = ledger.submit(JobSpec(command=["sleep", "60"]))
    is_current = f"""SELECT (SELECT position FROM jobledger.followed) >= {ledger.port.head()}
                     AND EXISTS (SELECT FROM jobledger.hashes)"""
    with ThreadPoolExecutor() as pool, psycopg.connect(db, autocommit=True) as reader:
        working = pool.submit(ledger.worker(slots=1).run, True)
        try:
            deadline = time.monotonic() + 20
            while reader.execute(is_current).fetchone() != (True,):
                assert time.monotonic() < deadline
                time.sleep(0.02)
        finally:
            ledger.cancel(job.id)
        working.result()
