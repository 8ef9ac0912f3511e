import csv
import random
import re
from collections import Counter
from datetime import UTC, datetime
from itertools import product

import pytest
from msgspec import json
from msgspec.structs import astuple

from jobledger import BadInput
from jobledger.domain.event import Cut, Fact
from jobledger.domain.job import events
from jobledger.domain.job.events import Outcome, Sighting
from jobledger.domain.job.filter import JobFilter
from jobledger.engine.past.messages import Usage, UsageQuery

HOUR = 3600 * 10**6
HOURS = ("allocated_core_hours", "consumed_cpu_hours", "gpu_hours")


def table(report, *names):
    return [
        tuple(round(row[n], 6) if isinstance(row[n], float) else row[n] for n in names)
        for row in report.rows
    ]


def test_a_day_with_a_change_of_daylight_saving_time_has_23_or_25_hours(ledger, scheduler):
    for start, end in [
        ("2016-03-26T12:00+01:00", "2016-03-28T12:00+02:00"),
        ("2016-10-30T00:00+02:00", "2016-11-01T00:00+01:00"),
    ]:
        scheduler.ran(start, start, end, cpus=1)
    by_day = ledger.usage("day", timezone="Europe/Brussels")
    assert table(by_day, "day", "jobs", "allocated_core_hours", "succeeded") == [
        ("2016-03-26", 1, 12, 0),
        ("2016-03-27", 1, 23, 0),
        ("2016-03-28", 1, 12, 1),
        ("2016-10-30", 1, 25, 0),
        ("2016-10-31", 1, 24, 1),
    ]
    one_day = ledger.usage(since="2016-10-30", until="2016-10-31", timezone="Europe/Brussels")
    assert table(one_day, "allocated_core_hours") == [(25,)]


def test_hours_are_split_across_months_and_cpu_time_in_proportion(ledger, scheduler):
    times = "2016-01-31T20:00", "2016-01-31T21:00", "2016-02-01T01:00"
    scheduler.ran(*times, cpus=10, gpus=2, used={"cpu_seconds": 8 * 3600})
    report = ledger.usage("month", timezone="UTC")
    assert table(report, "month", *HOURS, "wait_p50_seconds") == [
        ("2016-01", 30, 6, 6, 3600),
        ("2016-02", 10, 2, 2, None),
    ]
    assert table(ledger.usage("month", timezone="Asia/Tokyo"), "month", *HOURS) == [
        ("2016-02", 40, 8, 8)
    ]
    assert ledger.usage(since="2016-02-01T01:00Z").rows == []
    far = ledger.usage("month", since="0001-02-01", until="9999-01-01", timezone="UTC")
    assert far.rows == report.rows


def test_requests_waits_and_failures_are_summed_up(ledger, scheduler):
    for minute, cause in [(10, None), (20, "memory"), (30, "memory"), (40, "walltime")]:
        scheduler.ran(
            "2016-06-14T10:00", f"2016-06-14T10:{minute}", f"2016-06-14T11:{minute}", cause=cause,
            cpus=4, memory=1000, walltime=7200, used={"cpu_seconds": 3600, "peak_memory": 100},
        )  # fmt: skip
    report = ledger.usage()
    assert table(report, "cpu_efficiency", "walltime_used", "memory_used") == [(0.25, 0.5, 0.1)]
    assert table(report, "wait_p50_seconds", "wait_p90_seconds") == [(1500, 2220)]
    assert table(report, "failure_rate", "causes") == [(0.75, {"memory": 2, "walltime": 1})]
    assert table(ledger.usage("cause"), "cause", "jobs") == [
        ("memory", 2),
        ("walltime", 1),
        (None, 1),
    ]


def test_what_is_unknown_is_null_and_a_job_that_never_ran_used_nothing(ledger, scheduler):
    scheduler.ran("2016-06-14T10:00", "2016-06-14T10:00", "2016-06-14T11:00", owner="ann")
    scheduler.ran("2016-06-14T10:00", owner="ann")
    scheduler.ran("2016-06-14T10:00", owner="bob")
    scheduler.ran("2016-06-14T10:00", None, "2016-06-14T11:00", owner="cy", cpus=2)
    assert table(ledger.usage("owner"), "owner", "jobs", *HOURS, "unmeasured_attempts") == [
        ("ann", 2, None, None, None, 1),
        ("bob", 1, 0, 0, 0, 0),
        ("cy", 1, None, None, None, 0),
    ]


def test_every_attempt_counts_and_one_with_no_end_only_until_it_was_last_seen(ledger, scheduler):
    facts = scheduler.facts("2016-06-14T00:00", "2016-06-14T01:00", cpus=1)
    zero, seen = facts[0].occurred_at, Sighting(facts[0].occurred_at)
    facts += [
        Fact(zero + 3 * HOUR, events.AttemptFailed(events.Cause.NODE, "", 0, sighting=seen)),
        Fact(zero + 4 * HOUR, events.Started(Sighting(zero, cpus=10))),
        Fact(zero + 7 * HOUR, events.SeenRunning(seen)),
    ]
    scheduler.deliver({1: facts})
    assert table(ledger.usage(), "jobs", "attempts", "allocated_core_hours") == [(1, 2, 32)]


def core_seconds(ledger, cut=None):
    [(_, figures)] = ledger.port.past.usage(UsageQuery(cut=cut or Cut())).groups
    return pytest.approx(figures.allocated_core_hours * 3600, abs=1e-7)


def test_a_running_job_counts_until_the_last_heartbeat_or_the_cut(ledger, submit, worker):
    id = submit(cpus=2)
    worker.claim(), worker.start(id)
    then = ledger.port.now()
    worker.sync()
    [job], [lease] = ledger.port.jobs([id]), ledger.port.workers()
    assert core_seconds(ledger) == 2 * (lease.seen_at - job.started_at) / 1e6
    assert core_seconds(ledger, Cut(as_of=then)) == 2 * (then - job.started_at) / 1e6
    worker.end(id), worker.leave()
    assert core_seconds(ledger, Cut(known_at=then)) == 2 * (then - job.started_at) / 1e6


def test_a_lost_attempt_counts_until_it_was_last_heard(ledger, submit, worker, eventually):
    id = submit()
    worker.claim(), worker.start(id), worker.sync()
    [job], [lease] = ledger.port.jobs([id]), ledger.port.workers()
    ledger.set_policy(stall_after=2, lost_after=0.1)

    def is_lost():
        ledger.port.tidy()
        return ledger.attempts(id)[0].cause == "lost"

    eventually(is_lost)
    assert core_seconds(ledger) == (lease.seen_at - job.started_at) / 1e6


def test_accounting_cannot_disagree_with_job_state(ledger, submit, worker):
    """No worker keeps the followers up here, and a refused report must not be counted twice."""
    ids = [submit(retries=0) for _ in range(3)]
    submit(cpus=0)
    worker.claim()
    for act in (
        lambda: worker.end(ids[0], outcome=Outcome(cpu_seconds=3600)),
        lambda: worker.end(ids[0], cause="signal", outcome=Outcome(cpu_seconds=3600)),
        lambda: worker.end(ids[1], cause="exit-code"),
        lambda: ledger.cancel(ids[2]),
    ):
        act()
        [row], counts = ledger.usage().rows, ledger.counts()
        assert (row["jobs"], row["consumed_cpu_hours"]) == (4, 1)
        assert all(row[end] == counts.get(end, 0) for end in ("succeeded", "failed", "cancelled"))


def test_gaps_between_imports_are_listed_unless_a_standing_import_fills_them(
    ledger, scheduler, cli
):
    def day(n):
        times = f"2016-06-{n}T00:00", f"2016-06-{n}T23:00"
        return scheduler.deliver({n: scheduler.facts(times[0])}, [times])

    day(14), day(16)
    filler = day(15)
    assert ledger.usage().gaps == []
    ledger.retract(filler)
    gap = {"site": "hpc", "since": "2016-06-14T23:00:00Z", "until": "2016-06-16T00:00:00Z"}
    assert cli.json("usage", "--gaps") == [gap]
    assert f"from {gap['since']} to {gap['until']}" in cli("usage", "--json").stderr
    assert ledger.usage(site="local").gaps == ledger.usage(since="2016-06-16T00:00Z").gaps == []


def test_an_owners_name_is_neither_a_formula_nor_a_terminal_command(scheduler, cli):
    for owner in ("=cmd|calc", "\x1b[2Jann"):
        scheduler.ran("2016-06-14T10:00", owner=owner)
    rows = list(csv.DictReader(cli("usage", "--csv").stdout.splitlines()))
    assert [row["owner"] for row in rows] == [r"\x1b[2Jann", "'=cmd|calc"]
    assert "\x1b" not in cli("usage", "--wide").stdout + cli("usage", "--json").stdout


@pytest.mark.parametrize(
    ("asked", "said"),
    [
        ({"by": 'owner";--'}, "choose from owner"),
        ({"timezone": "../Mars"}, "not a time zone"),
        ({"since": "2016-02-01", "until": "2016-01-01"}, "period is empty"),
    ],
)
def test_a_bad_question_is_told_the_remedy(ledger, asked, said):
    with pytest.raises(BadInput, match=said):
        ledger.usage(**asked)


def test_a_question_and_its_answer_can_be_written_as_json(ledger, scheduler):
    scheduler.ran("2016-06-14T10:00", "2016-06-14T10:00", "2016-06-14T11:00", cause="node")
    query = json.decode(json.encode(UsageQuery(("site", "day"))), type=UsageQuery)
    answer = ledger.port.past.usage(query)
    assert answer.groups[0][0] == ("hpc", "2016-06-14")
    assert json.decode(json.encode(answer), type=Usage) == answer


def test_the_leuven_totals_equal_an_independent_calculation(ledger, shared):
    files = sorted((shared / "corpus/pbs-accounting").glob("torque-leuven-2016061[4-8]"))
    allocated, consumed, by_day = Counter(), Counter(), Counter()
    for line in (line for file in files for line in file.read_text().splitlines()):
        if line.split(";")[1] != "E":
            continue
        record = dict(re.findall(r"([\w.]+)=(\S+)", line.split(";", 3)[3]))
        if "exec_host" not in record:
            continue
        start, end, cores = (int(record[k]) for k in ("start", "end", "total_execution_slots"))
        allocated[record["user"]] += cores * (end - start) / 3600
        consumed[record["user"]] += int(record.get("resources_used.cput", 0)) / 3600
        for midnight in range(start - start % 86400, end, 86400):
            seconds = min(end, midnight + 86400) - max(start, midnight)
            by_day[f"{datetime.fromtimestamp(midnight, UTC):%F}"] += cores * seconds / 3600
    assert len(files) == 5 and allocated.total() > 3 * consumed.total() > 0

    ledger.import_history(*files, site="leuven", timezone="Europe/Brussels")

    def totals(key, name):
        rows = ledger.usage(key, timezone="UTC").rows
        return {row[key]: row[name] for row in rows if row[name]}

    assert totals("owner", "allocated_core_hours") == pytest.approx(dict(+allocated))
    assert totals("owner", "consumed_cpu_hours") == pytest.approx(dict(+consumed))
    assert totals("day", "allocated_core_hours") == pytest.approx(dict(+by_day))
    assert sum(totals("owner", "jobs").values()) == ledger.count()


@pytest.mark.parametrize("by", [(), ("day", "owner"), ("month", "cause")])
def test_totals_are_those_figures_of_usage(ledger, scheduler, submit, worker, by):
    chance, start = random.Random(1), 1_459_000_000 * 10**6
    facts = {}
    for n in range(200):
        began = start + chance.randrange(240) * HOUR
        ended = chance.choice([None, began, began + HOUR, began + chance.randrange(60 * HOUR)])
        facts[n] = scheduler.facts(
            began - HOUR, began, ended, chance.choice([None, "memory"]),
            cpus=chance.choice([None, 1, 8]), owner=chance.choice("ab"),
        )  # fmt: skip
    scheduler.deliver(facts)
    submit(), worker.start(*worker.claim()), worker.sync(), ledger.cancel(submit())
    period = JobFilter(since=start + 30 * HOUR, until=start + 200 * HOUR)
    for wanted, cut in product([JobFilter(), period], [Cut(), Cut(as_of=start + 100 * HOUR)]):
        query = UsageQuery(by, wanted, "Europe/Brussels", cut)
        expected = [
            (keys, pytest.approx(its.allocated_core_hours or 0), its.succeeded, its.failed,
             its.cancelled)
            for keys, its in ledger.port.past.usage(query).groups
        ]  # fmt: skip
        assert expected and list(map(astuple, ledger.port.past.totals(query))) == expected


def test_allocations_are_those_of_the_latest_attempt_by_the_cut(ledger, scheduler):
    started = Fact(2 * HOUR, events.Started(Sighting(HOUR, cpus=12)))
    scheduler.deliver({1: [*scheduler.facts(HOUR), started], 2: scheduler.facts(HOUR)})
    assert ledger.port.past.allocations(["1", "2", "3"], Cut()) == {"1": 12}
    assert ledger.port.past.allocations(["1"], Cut(as_of=HOUR)) == {}
    with pytest.raises(BadInput, match="at most 5,000"):
        ledger.port.past.allocations(["1"] * 5001, Cut())
