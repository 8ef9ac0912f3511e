import psycopg
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from jobledger import Ledger
from jobledger.domain.event import Cut, Fact
from jobledger.domain.job import events
from jobledger.domain.job.events import Cause, Outcome, Sighting
from jobledger.domain.job.filter import JobFilter
from jobledger.domain.job.reports import End, Start
from jobledger.domain.job.spec import Array, Spec
from jobledger.domain.job.state import State
from jobledger.domain.site.events import Node
from jobledger.engine.messages import AuditQuery
from jobledger.engine.past.messages import UsageQuery
from jobledger.projections import jobs
from jobledger.projections.past import follower

HOUR = 3600 * 10**6
JUNE = 1_465_000_000 * 10**6
FILTERS = [
    (JobFilter(), lambda job: True),
    (JobFilter(state=(State.WAITING, State.RUNNING)), lambda j: j.state in ("waiting", "running")),
    (JobFilter(site=("local",)), lambda job: job.site == "local"),
    (JobFilter(queue=("short",)), lambda job: job.queue == "short"),
    (JobFilter(owner=("ann",)), lambda job: job.owner == "ann"),
    (JobFilter(cause=(Cause.NODE,)), lambda job: job.cause == "node"),
    (JobFilter(since=JUNE), lambda job: job.submitted_at is not None),
]


def observation(rng):
    """Any event at any of a few times, so that they tie and come late."""
    seen = Sighting(
        JUNE, rng.random() < 0.3, rng.choice(["ann", "bob"]), queue=rng.choice(["short", "long"]),
        cpus=rng.choice([None, 2, 4]),
    )  # fmt: skip
    used = Outcome(cpu_seconds=rng.choice([None, 60.0]))
    event = rng.choice(
        [
            events.Submitted(sighting=seen), events.Queued(seen), events.Held(sighting=seen),
            events.Started(seen), events.Started(seen), events.SeenRunning(seen, used),
            events.AttemptFailed(Cause.NODE, "requeued", JUNE, used, seen),
            events.Succeeded(used, seen), events.Failed(Cause.NODE, "down", used, sighting=seen),
        ]
    )  # fmt: skip
    return Fact(JUNE + (0 if event.TYPE == "job.submitted" else rng.randrange(6) * HOUR), event)


def live(rng, ledger, worker, scheduler):
    held, imported = [], []
    for _ in range(40):
        act, late = rng.randrange(11), ledger.port.now() - rng.choice([0, 30_000])
        if act == 0:
            array, cpus = rng.choice([None, Array.parse("1-2")]), rng.choice([1, 1, 1, 0])
            queue = rng.choice([None, "short"])
            ledger.submit(Spec(command=("true",), array=array, cpus=cpus, queue=queue, retries=1))
        elif act == 1:
            held += [(order.job, order.attempt) for order in worker.orders(2)]
        elif act == 2 and held:
            worker.sync(Start(*rng.choice(held), late))
        elif act == 3 and held:
            cause = rng.choice([None, Cause.NODE, Cause.EXIT_CODE])
            worker.sync(End(*rng.choice(held), late, late, Outcome(cpu_seconds=1.0), cause))
        elif act == 4 and (ids := [job.id for job in ledger.jobs() if not job.observed]):
            rng.choice([ledger.cancel, ledger.hold, ledger.release, ledger.rerun])(rng.choice(ids))
        elif act == 5 and imported:
            ledger.port.imports.retract(imported.pop(rng.randrange(len(imported))), None)
        elif act == 6:
            ledger.port.past.catch_up()
        elif act > 6:
            facts = [observation(rng) for _ in range(rng.randint(1, 3))]
            imported += filter(None, [scheduler.deliver({rng.randrange(3): facts})])


def plain_fold(log, cut):
    streams, found = {}, {}
    for event in log:
        if event.stream.startswith("job-") and cut.keeps(event):
            streams.setdefault(event.stream, []).append(event)
    for name, stream in streams.items():
        parent = found.get(name.partition("[")[0], [None])[0]
        found[name] = jobs.fold(stream, parent), jobs.attempts_of(stream)
    real = [(j, a) for j, a in found.values() if not j.array_size and j.source != "retracted"]
    return sorted(real, key=lambda each: (each[0].number, each[0].element))


@settings(max_examples=12, deadline=None, suppress_health_check=list(HealthCheck))
@given(rng=st.randoms(use_true_random=True))
def test_the_past_is_what_a_plain_fold_of_the_kept_events_gives(
    server, workdir, puppet, scheduler_of, monkeypatch, rng
):
    monkeypatch.setattr(follower, "STEP", rng.choice([3, 5000]))
    url = server.create()
    with Ledger.open(url) as ledger:
        live(rng, ledger, puppet(ledger.port), scheduler_of(ledger.port))
        past, log = ledger.port.past, ledger.port.audit(AuditQuery(), 0).events
        for _ in range(25):
            cut = Cut(
                rng.choice([None, rng.choice(log).fact.occurred_at - rng.randrange(2)]),
                rng.choice([None, None, rng.choice(log).recorded_at - rng.randrange(2)]),
                rng.choice([None, rng.randrange(len(log) + 2)]),
            )
            folded = plain_fold(log, cut)
            for wanted, matches in (FILTERS[0], rng.choice(FILTERS)):
                expected = [job for job, _ in folded if matches(job)]
                assert past.page(wanted, None, cut) == expected
                states = [job.state for job in expected]
                assert past.count(wanted, cut) == {state: states.count(state) for state in states}
                numbers = sorted({job.number for job in expected}, reverse=True)[:3]
                assert [each.job.number for each in past.newest(wanted, 3, cut)] == numbers
            check_usage(past, cut, folded)
        assert past.compare().count == 0
    server.drop(url)


def check_usage(past, cut, folded):
    groups = [figures for _, figures in past.usage(UsageQuery(cut=cut)).groups]
    assert sum(each.jobs for each in groups) == len(folded)
    ran = [(j, a) for j, attempts in folded for a in attempts if a.state != "matched"]
    assert sum(each.attempts for each in groups) == len(ran)
    assert sum(each.consumed_cpu_hours or 0 for each in groups) == pytest.approx(
        sum(attempt.outcome.cpu_seconds or 0 for _, attempt in ran) / 3600
    )
    observed = past.usage(UsageQuery(filter=JobFilter(observed=True), cut=cut)).groups
    assert sum(figures.allocated_core_hours or 0 for _, figures in observed) == pytest.approx(
        sum(
            (a.cpus or job.needs.cpus) * ((a.ended_at or a.last_seen_at) - a.started_at) / HOUR
            for job, a in ran
            if job.source
        )
    )


def test_an_import_had_happened_long_before_it_was_known(ledger, scheduler, submit):
    submit()
    before = ledger.port.head()
    mistake = scheduler.ran("2016-06-14T10:00", "2016-06-14T11:00", "2016-06-14T12:00")
    believed = ledger.port.head()
    assert ledger.counts(as_of="2016-06-14T11:30Z") == {"running": 1}
    assert ledger.counts(as_of="2016-06-14T11:30Z", position=before) == {}
    assert ledger.counts(known_at="2016-06-14T11:30Z") == {}
    ledger.retract(mistake)
    assert ledger.counts(as_of="2016-06-14T11:30Z") == {}
    assert [job.state for job in ledger.jobs(site="hpc", position=believed)] == ["succeeded"]


def test_an_empty_database_has_no_past_and_stays_empty(ledger, sql):
    assert ledger.count(as_of="now") == 0
    assert list(ledger.jobs(position=3)) == ledger.usage("day", known_at="now").rows == []
    assert ledger.port.past.catch_up().is_done
    assert ledger.rebuild().differences == ledger.port.past.compare().count == 0
    assert sql("SELECT 1 FROM pg_namespace WHERE nspname = 'jobledger'") == []


def test_with_a_million_jobs_the_first_page_comes_at_once(ledger, db):
    """Far fewer jobs show it: a page reads its own rows, and a count reads no events."""
    ledger.submit_many([Spec(command=("true",))] * 20_000)
    cut = Cut(position=ledger.port.head() - 100)
    assert sum(ledger.port.past.count(JobFilter(), cut).values()) == 19_950
    database = ledger.port.set_up()

    def rows_read():
        database.rows("SELECT pg_stat_force_next_flush()")
        with psycopg.connect(db) as other:
            query = """SELECT relname, seq_tup_read + coalesce(idx_tup_fetch, 0)
                       FROM pg_stat_user_tables"""
            return dict(other.execute(query).fetchall())

    before = rows_read()
    assert len(ledger.port.newest(JobFilter(), 25)) == 25
    assert ledger.port.past.newest(JobFilter(), 25, cut)[0].job.number == 19_950
    read = {table: count - before[table] for table, count in rows_read().items()}
    assert all(25 <= read[table] < 200 for table in ("jobs", "timeline", "ledger_events")), read

    before = rows_read()
    ledger.port.past.count(JobFilter(), cut)
    assert rows_read()["ledger_events"] - before["ledger_events"] < 10


def test_a_site_shows_the_nodes_and_workers_that_it_had_then(ledger, scheduler, worker, cli):
    scheduler.deliver({}, nodes=[Node("n1", "free", 20)], dialect="torque")
    then = ledger.port.head()
    scheduler.deliver({}, nodes=[Node("n1", "down", 20), Node("n2\x1b[2J")])
    worker.leave()
    [now], [past] = cli.json("site show", "hpc"), cli.json("site show", "hpc", "--position", then)
    assert [node["state"] for node in now["nodes"]] == ["down", None]
    assert [(n["name"], n["state"], n["cpus"]) for n in past["nodes"]] == [("n1", "free", 20)]
    assert past["dialect"] == "torque"
    assert r"n2\x1b[2J" in cli("site", "show", "hpc").stdout
    assert cli.json("site show", "local")[0]["nodes"] == []
    assert worker.name in cli("site", "show", "local", "--position", then).stdout
    assert "did not exist yet" in cli("site", "show", "hpc", "--position", 2, status=1).stderr


def test_list_shows_the_past_as_a_table_json_and_csv(ledger, submit, cli):
    submit(array="1-3"), submit(name="last")
    ledger.cancel("1[2]")
    then = ledger.port.head()
    ledger.cancel(1, 2)
    assert "2 waiting, 1 cancelled" in cli("list", "--position", then).stdout
    waiting = ("--position", then, "--as-of", "now", "--known-at", "now", "--state", "waiting")
    assert [job["id"] for job in cli.json("list", *waiting)] == ["1[1]", "1[3]", "2"]
    lines = cli("list", *waiting, "--csv", "-n", 2).stdout.splitlines()
    assert [line.split(",")[0] for line in lines] == ["id", "1[3]", "2"]
    assert "no jobs then" in cli("list", "--as-of", "2001-01-01").stderr


def test_counts_of_everything_leave_out_arrays_and_retracted_jobs(
    ledger, scheduler, submit, worker
):
    assert ledger.counts() == {}
    submit(array="1-2")
    for id in worker.claim():
        worker.end(id)
    assert ledger.counts() == {"succeeded": 2}
    submit(array="1-3"), submit(array="1-4", hold=True), ledger.cancel(submit(array="1-5"))
    ledger.retract(scheduler.ran("2016-06-14T10:00"), reason="a mistake")
    counts = {"waiting": 3, "held": 4, "succeeded": 2, "cancelled": 5}
    assert ledger.counts() == ledger.counts(position=ledger.port.head()) == counts


def test_why_in_the_past_does_not_deny_an_imported_jobs_later_records(scheduler, ledger):
    start = 1_700_000_000 * 10**6
    scheduler.ran(start, start + 100 * 10**6, start + 200 * 10**6, owner="ann", cpus=1)
    [reason] = ledger.why(1, as_of="2023-11-14T22:14:00Z").reasons
    assert reason.message == "it was waiting when last heard of, at 2023-11-14 22:13:20 UTC"
