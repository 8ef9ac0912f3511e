"""The simulation, on cases that can be worked out on paper. Times are seconds."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jobledger.adapters.formats.what_if import parse
from jobledger.domain.capacity import Resources
from jobledger.domain.job.state import WAITING, Job, Needs
from jobledger.domain.matching import Room
from jobledger.domain.matching.front import arrival
from jobledger.domain.matching.shares import HOUR, decay
from jobledger.domain.policy.state import Policy
from jobledger.domain.quantities import SECOND
from jobledger.domain.simulation.comparison import Waits, compare
from jobledger.domain.simulation.pool import Pool
from jobledger.domain.simulation.scenario import Setup, apply
from jobledger.domain.simulation.sizing import Shift, Size, Sizing
from jobledger.domain.simulation.spending import Spending
from jobledger.domain.simulation.workload import Kind, Run, Workload
from jobledger.domain.site.description import Description
from jobledger.domain.site.events import Node
from jobledger.domain.site.state import Site

NOTHING = Resources(0, 0, 0)
FCFS = {"order": "fcfs", "backfill": False}


def site(name="local", executor="local", **described):
    return Site(name, NOTHING, ("*",), None, Description(executor=executor, **described))


class History:
    def __init__(self, *sites, cpus=4):
        self.sites = {each.name: each for each in sites or [site(cpus=cpus)]}
        self.workload = Workload([], [])

    def ran(self, at, seconds, owner="ann", group=None, times=1, retry=False, array=None, **needs):
        kinds, runs = self.workload.kinds, self.workload.runs
        kind = Kind(owner, group or owner, None, Needs(**needs), array=array)
        kinds += [kind] * (kind not in kinds)
        where, start = needs.get("sites", ["local"])[0], at * SECOND
        for _ in range(times):
            number, end = runs[-1].number + (not retry) if runs else 1, start + seconds * SECOND
            runs.append(Run(number, -1, 1 + retry, kinds.index(kind), start, start, end, where))
        return self

    def compare(self, **changes):
        present = Setup(Policy(), [], self.sites)
        return compare(self.workload, present, apply(parse(changes), present), [], True)

    def waits(self, **changes):
        slots = [run.changed for run in self.compare(**changes).runs]
        return [slot and (slot.started_at - slot.arrived_at) / SECOND for slot in slots]


@pytest.mark.parametrize(
    ("cpus", "waits"), [(2, [0, 90, 130, 150]), (4, [0, 0, 40, 60]), (8, [0, 0, 0, 0])]
)
def test_capacity(cpus, waits):
    history = History().ran(0, 100, cpus=2).ran(10, 50, cpus=2).ran(20, 30, cpus=2)
    history.ran(30, 10, cpus=2)
    assert history.waits(sites={"local": {"cpus": cpus}}) == waits


def test_the_figures_of_all_three_sides():
    found = (
        History(cpus=2)
        .ran(0, 100, times=3)
        .ran(0, 100, "bob")
        .compare(sites={"local": {"cpus": 1}}, **FCFS)
    )
    sides = found.recorded, found.unchanged, found.changed
    assert [side.waits for side in sides] == [
        Waits(4, 0, 0, 0, 0),
        Waits(4, 50, 50, 100, 100),
        Waits(4, 150, 150, 300, 300),
    ]
    assert [side.makespan for side in sides] == [100, 200, 400]
    assert [side.utilisation for side in sides] == pytest.approx([2, 1, 1])
    assert [(each.owner, each.waits.mean) for each in found.changed.owners] == [
        ("ann", 100),
        ("bob", 300),
    ]


@pytest.mark.parametrize(
    ("changes", "waits"),
    [
        ({}, [0, 0, 0, 0]),
        ({"limits": ["max_run=[u:ann=1]"]}, [0, 10, 20, 0]),
        ({"limits": ["max_run=[o:PBS_ALL=2]"]}, [0, 0, 10, 5]),
        ({"sites": {"local": {"limits": "max_run_res.ncpus=[u:PBS_GENERIC=2]"}}}, [0, 0, 10, 0]),
        ({"limits": ["max_run_soft=[u:ann=1]"]}, [0, 0, 0, 0]),
    ],
)
def test_a_limit(changes, waits):
    assert History().ran(0, 10, times=3).ran(5, 10, "bob").waits(**changes) == waits


@pytest.mark.parametrize(
    ("changes", "order"),
    [
        ({}, "abababab"),
        ({"owner_shares": {"ann": 2.5}}, "abaababb"),
        ({"group_shares": {"bob": 2.5}}, "abbbabaa"),
        (FCFS, "aaaabbbb"),
    ],
)
def test_shares(changes, order):
    """On one CPU, the next is whoever has the least use for each share, and on a tie the older."""
    waits = History(cpus=1).ran(0, 10, times=4).ran(0, 10, "bob", times=4).waits(**changes)
    assert waits == [10 * n for who in "ab" for n, each in enumerate(order) if each == who]


@pytest.mark.parametrize(("half_life", "waits"), [("1d", [10, 0]), ("1h", [0, 10])])
def test_old_use_fades(half_life, waits):
    """Ann used 1,000 s five hours ago, which is 866 or 31 now, and Bob has just used 100."""
    history = History(cpus=1).ran(0, 1000).ran(18_000, 100, "bob")
    history.ran(18_100, 10).ran(18_100, 10, "bob")
    assert history.waits(half_life=half_life)[2:] == waits


@pytest.mark.parametrize(("ageing", "waits"), [("0", [1010, 0]), ("10m", [1000, 10])])
def test_priority_and_ageing(ageing, waits):
    history = History(cpus=1).ran(0, 1000).ran(0, 10).ran(1000, 10, priority=1)
    assert history.waits(ageing=ageing)[1:] == waits


@pytest.mark.parametrize(
    ("backfill", "waits"), [(True, [0, 90, 130, 0]), (False, [0, 90, 130, 120])]
)
def test_backfill(backfill, waits):
    history = History().ran(0, 100, cpus=2, walltime=100).ran(10, 50, cpus=4, walltime=50)
    history.ran(20, 5, cpus=2, walltime=81).ran(30, 70, cpus=2, walltime=70)
    assert history.waits(order="fcfs", backfill=backfill) == waits


def test_a_job_that_overran_its_walltime_overruns_again():
    history = History().ran(0, 100, cpus=2, walltime=10).ran(1, 5, cpus=4).ran(50, 5, walltime=5)
    assert history.waits() == [0, 99, 55]


def test_a_retry_follows_the_simulated_end_of_its_attempt_after_the_same_pause():
    history = History(cpus=1).ran(0, 100).ran(0, 10).ran(13, 10, retry=True)
    retry = history.compare().runs[2].changed
    assert (retry.arrived_at, retry.started_at) == (113 * SECOND, 113 * SECOND)


def test_licences_memory_and_throttles_count():
    history = History(site(cpus=9, resources={"idl": 1}))
    history.ran(0, 10, times=2, resources=(("idl", 1),)).ran(0, 10, times=2, memory=3 << 30)
    history.ran(0, 10, times=3, throttle=2, array=5)
    assert history.waits() == [0, 10, 0, 0, 0, 0, 10]
    changed = {"local": {"resources": {"idl": 2}, "memory": "4gb"}}
    assert history.waits(sites=changed) == [0, 0, 0, 10, 0, 0, 10]


def test_a_new_site_takes_the_jobs_that_may_go_there():
    history = History(site(cpus=1), site("hpc", None, cpus=1))
    history.ran(0, 10, times=2).ran(0, 10, times=2, sites=("hpc",))
    assert history.waits() == [0, 10, 0, 10]
    assert history.waits(add_sites={"more": {"cpus": 2}}) == [0, 0, 0, 10]
    assert history.waits(add_sites={"more": {"cpus": 2, "takes_from": "hpc"}}) == [0, 0, 0, 0]


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"sites": {"local": {"cpus": 2}}}, "at local, it needs 3 CPUs, of 2"),
        ({"sites": {"local": {"walltime": "1m"}}}, "a walltime of 1m40s, and the site allows 1m"),
        ({"sites": {"local": {"tags": []}}}, "lacks the tag ssd"),
        ({"limits": "max_run_res.ncpus=[u:ann=2]"}, "the limit max_run_res.ncpus=[u:ann=2]"),
        ({"remove_sites": "local", "add_sites": {"new": {"cpus": 1}}}, "there is no site local"),
    ],
)
def test_a_job_that_can_never_start_is_named_and_blocks_nobody(changes, reason):
    history = History(site(cpus=4, tags=("ssd",)))
    history.ran(0, 10, cpus=3, walltime=100, tags=("ssd",), sites=("local",)).ran(0, 10)
    assert history.waits(**changes, **FCFS) == [None, 0]
    [stranded] = history.compare(**changes).changed.stranded
    assert stranded.jobs == ["1"] and reason in stranded.reason


def test_a_pool_is_as_large_as_the_best_that_is_known_of_its_site():
    workload = History().ran(0, 10, cpus=2).ran(5, 10, cpus=3, gpus=1).ran(15, 5, cpus=4).workload
    shifts = [
        Shift("local", Resources(cpus, 100, 0), joined * SECOND, left and left * SECOND)
        for cpus, joined, left in [(8, 0, 6), (2, 3, None), (4, 7, None), (99, 500, None)]
    ]
    seen = Site("local", Resources(32, 0, 0), (), None, nodes=(Node("n1", cpus=32),))
    sizes = [
        Sizing(workload, shifts).of(site(cpus=64)),
        Sizing(workload, []).of(seen),
        Sizing(workload, shifts).of(site()),
        Sizing(workload, []).of(site()),
    ]
    assert sizes == [
        Size(64, 200, 0, {"cpus": "declared", "memory": "workers", "gpus": "workers"}),
        Size(32, None, 1, {"cpus": "nodes", "memory": "unbounded", "gpus": "peak use"}),
        Size(10, 200, 0, {"cpus": "workers", "memory": "workers", "gpus": "workers"}),
        Size(5, None, 1, {"cpus": "peak use", "memory": "unbounded", "gpus": "peak use"}),
    ]


@given(st.lists(st.tuples(st.integers(0, 9 * 3600), st.sampled_from("ab")), max_size=30))
def test_simulated_use_is_the_sum_that_the_live_matcher_reads(steps):
    spending, now, ended = Spending(5400), 0, []
    for seconds, owner in steps:
        now += seconds * SECOND
        job = Job(1, -1, 1, WAITING, 0, 0, 0, 0, 0, Needs(), owner, "lab")
        spending.advance(now)
        spending.hold(job, 1, 1, now - 7)
        spending.end(job, now - 7, now)
        ended.append((now // HOUR, owner))
        weights = decay(now, 5400)
        for name in "ab":
            cost = sum(7 * weights.get(hour, 0) for hour, who in ended if who == name)
            assert spending.of(("lab", name))[1].cost == pytest.approx(cost, rel=1e-9, abs=0)


LIMITS = [
    "max_run=[u:PBS_GENERIC=2]", "max_run=[o:PBS_ALL=5]", "max_run_soft=[u:PBS_GENERIC=1]",
    *(f"max_run_res.ncpus=[{rule}]" for rule in ("u:PBS_GENERIC=8", "g:0=9", "o:PBS_ALL=13")),
]  # fmt: skip


@settings(deadline=None, max_examples=100)
@given(st.integers(), st.lists(st.sampled_from(LIMITS), max_size=2), st.booleans())
def test_a_kept_front_gives_what_the_matcher_gives_from_every_head(seed, limits, is_fcfs):
    chance = random.Random(seed)
    history = History(site(cpus=chance.choice([12, 40]), memory=100), site("b", cpus=8))
    priorities, scale = chance.choice([1, 2]), chance.choice([1, 8])
    for _ in range(80):
        owner = chance.randrange(6)
        history.ran(
            chance.randrange(3000) * scale, chance.randrange(900) * scale, str(owner),
            str(owner % 3), cpus=chance.choice([1, 3, 8]), memory=chance.choice([None, 40]),
            priority=chance.randrange(priorities), walltime=chance.choice([None, 500 * scale]),
        )  # fmt: skip
    changes = {"limits": limits, "order": "fcfs" if is_fcfs else "fair-share"}
    kept = history.compare(**changes)
    assert not kept.changed.stranded
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Pool, "match", from_every_head)
        assert history.compare(**changes) == kept


def from_every_head(pool, scene, now):
    heads = sorted(pool.entrance.heads.values(), key=arrival)
    return pool.matcher.match(heads, Room(pool.free), scene, now, 1000).jobs


def test_a_job_that_its_limit_keeps_back_starts_once_the_room_is_no_longer_kept():
    """Two jobs overrun. Once both are due, the wide job leaves a CPU to spare under the limit."""
    history = History(cpus=20).ran(0, 900, cpus=4, walltime=100).ran(0, 900, cpus=3, walltime=200)
    history.ran(10, 5, cpus=5).ran(20, 5, cpus=1).ran(300, 5, "bob")
    assert history.waits(limits=["max_run_res.ncpus=[u:ann=8]"]) == [0, 0, 890, 280, 0]


def test_a_job_that_its_limit_keeps_back_may_backfill_when_the_wide_one_is_passed_over():
    history = History(cpus=10).ran(0, 900, cpus=4, walltime=900)
    history.ran(10, 5, cpus=8).ran(20, 5, cpus=1).ran(300, 5, "bob", cpus=7)
    assert history.waits(limits=["max_run_res.ncpus=[u:ann=8]"]) == [0, 895, 280, 600]


@settings(deadline=None, max_examples=30)
@given(st.integers())
def test_backfill_in_order_is_the_same_under_a_limit_that_stops_nothing(seed):
    chance, history = random.Random(seed), History(site(cpus=12, memory=100))
    for _ in range(80):
        history.ran(
            chance.randrange(3000), chance.randrange(900), cpus=chance.choice([1, 3, 8]),
            memory=chance.choice([None, 40]), walltime=chance.choice([None, 200, 900]),
        )  # fmt: skip
    idle = ["max_run=[o:PBS_ALL=99]"]
    assert history.waits(order="fcfs") == history.waits(order="fcfs", limits=idle)
