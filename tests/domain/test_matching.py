"""The matcher, on queues that live in a list."""

from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from jobledger.domain.capacity import Resources
from jobledger.domain.event import Fact
from jobledger.domain.job.events import Submitted
from jobledger.domain.job.ids import WHOLE
from jobledger.domain.job.spec import Spec
from jobledger.domain.job.state import begin
from jobledger.domain.matching import Room, backfill
from jobledger.domain.matching.matcher import Matcher
from jobledger.domain.matching.meters import Meters
from jobledger.domain.matching.ranking import arrival
from jobledger.domain.matching.shares import HOUR, Standing, decay
from jobledger.domain.policy.limits import parse
from jobledger.domain.policy.state import InForce, Policy
from jobledger.domain.quantities import SECOND
from jobledger.domain.site.description import Description
from jobledger.domain.site.state import Site

NODE = Resources(8, 1000, 2)


class World:
    """A site with workers of 8 CPUs. Times are seconds."""

    def __init__(self, *limits, workers=("w",), site=None, **policy):
        description = Description(executor="local", **(site or {}))
        self.site = Site("local", NODE, ("*",), None, description)
        self.policy, self.workers = Policy(**policy), workers
        rules = [InForce(rule, None) for text in limits for rule in parse(text, None)]
        self.meters = Meters("max_run", rules, [self.site])
        self.waiting, self.running, self.spent = [], [], {}
        self.now, self._numbers = 1, count(1)

    def submit(self, times=1, owner="ann", group=None, **fields):
        for _ in range(times):
            fact = Fact(self.now * SECOND, Submitted(Spec(**fields), owner, group or owner))
            self.waiting.append(begin(next(self._numbers), WHOLE, fact))
        return self.waiting[-1].number

    def match(self, worker="w", ahead=0, depth=0):
        free = NODE
        for job in self.running:
            free = free.less(job.needs) if job.worker == worker else free
        heads = sorted({job.shape: job for job in self.waiting[::-1]}.values(), key=arrival)
        room = Room(free, *({job.shape: n for job in heads if n} for n in (ahead, depth)))
        matcher = Matcher(worker, NODE, self.site, self.policy, self.meters)
        given = matcher.match(heads, room, self, self.now * SECOND, 5000).jobs
        self.waiting = [job for job in self.waiting if job not in given]
        at = self.now * SECOND
        self.running += [replace(j, worker=worker, site="local", started_at=at) for j in given]
        return [job.number for job in given]

    def end(self, *numbers):
        self.running = [job for job in self.running if job.number not in numbers]

    def backlog(self, head, most):
        return [job for job in self.waiting if job.shape == head.shape][:most]

    def used(self):
        return self.meters.used((job, job.site, 1) for job in self.running)

    def standing(self):
        standing = Standing()
        for account, seconds in self.spent.items():
            standing.spend(account, seconds * SECOND, seconds)
        for job in self.running:
            standing.hold(job, 1, 1, job.started_at)
        return standing

    def endings(self, worker):
        held = [job for job in self.running if worker in (None, job.worker)]
        return backfill.endings(held, self.now * SECOND)

    def peers(self):
        return dict.fromkeys(self.workers, NODE)


SITE = {
    "arch": "amd64", "os": "linux", "os_release": "rhel", "tags": ("SSD", "ib"), "walltime": 60,
    "resources": {"matlab": 2}, "cpus": 6,
}  # fmt: skip


@pytest.mark.parametrize(
    ("fields", "runs"),
    [
        *[({"arch": "x86_64"}, True), ({"arch": "aarch64"}, False), ({"os": "RHEL"}, True)],
        *[({"os": "linux"}, True), ({"os": "aix"}, False), ({"tags": ("ssd", "ib")}, True)],
        *[({"tags": ("ssd", "gpu")}, False), ({"walltime": 60}, True), ({"walltime": 61}, False)],
        *[({"resources": {"matlab": 2}}, True), ({"resources": {"matlab": 3}}, False)],
        *[({"resources": {"idl": 1}}, False), ({"cpus": 6}, True), ({"cpus": 7}, False)],
        *[({"sites": ("far",)}, False), ({"sites": ("far", "local")}, True), ({"gpus": 3}, False)],
        ({"banned_sites": ("local",)}, False),
    ],
)
def test_a_job_runs_only_where_its_requirements_are_met_and_else_blocks_nobody(fields, runs):
    world = World(site=SITE)
    world.submit(**fields)
    assert world.match() == [1] * runs
    world.end(1)
    world.submit()
    assert world.match() == [2]


def test_licences_and_the_sites_cpus_are_shared_by_all_its_workers():
    world = World(site=SITE, workers=("a", "b"))
    world.submit(3, resources={"matlab": 1}), world.submit(9)
    assert (world.match("a"), world.match("b")) == ([1, 2, 4, 5, 6, 7], [])


def test_priority_goes_first_and_then_the_order_of_arrival_across_shapes():
    world = World()
    world.submit(memory=1), world.submit(memory=2), world.submit(memory=1), world.submit(priority=1)
    assert world.match() == [4, 1, 2, 3]


def test_first_come_first_served_ignores_priority_and_shares():
    world = World(order="fcfs", owner_shares={"bob": 9})
    world.submit(2), world.submit(owner="bob", priority=5)
    assert world.match() == [1, 2, 3]


@pytest.mark.parametrize(("waited", "first"), [(1799, 2), (1800, 1)])
def test_waiting_lifts_a_job_up_to_a_higher_priority(waited, first):
    world = World()
    world.submit(cpus=8)
    world.now += waited
    world.submit(cpus=8, priority=3)
    assert world.match() == [first]


def test_an_old_backlog_does_not_shut_out_a_newcomer():
    world = World()
    world.submit(9, cpus=8)
    world.now, world.spent = 10**6, {("ann", "ann"): 500}
    world.submit(owner="cat", priority=10**6, cpus=9)
    newcomer = world.submit(owner="bob", cpus=8)
    assert world.match() == [newcomer]


@pytest.mark.parametrize(
    ("groups", "policy", "shares"),
    [
        ("abc", {}, [3, 3, 2]),
        ("aab", {}, [2, 2, 4]),
        ("aab", {"group_shares": {"a": 3}}, [3, 3, 2]),
        ("aaa", {"owner_shares": {"ann": 6}}, [6, 1, 1]),
        ("abc", {"owner_shares": {"ann": 6}}, [6, 1, 1]),
    ],
)
def test_free_cpus_are_shared_among_groups_and_then_among_their_owners(groups, policy, shares):
    world, owners = World(**policy), ("ann", "bob", "cat")
    for owner, group in zip(owners, groups, strict=True):
        world.submit(8, owner, group)
    world.match()
    assert [sum(job.owner == owner for job in world.running) for owner in owners] == shares


def test_use_counts_half_after_a_half_life_and_is_forgotten_in_the_end():
    weights = decay(1000 * HOUR + 5, 86400)
    assert (weights[1000], weights[976], min(weights)) == (1, 0.5, 760)


def test_a_named_limit_replaces_the_generic_one_and_all_others_apply_at_once():
    world = World("max_run=[u:PBS_GENERIC=1],[u:ann=4],[u:cat=9],[g:lab=2]")
    world.submit(5), world.submit(2, "bob"), world.submit(5, "cat", "lab")
    world.match()
    assert sorted(job.owner for job in world.running) == ["ann"] * 4 + ["bob"] + ["cat"] * 2


@pytest.mark.parametrize(
    ("limit", "fields", "most"),
    [
        ("max_run_res.ncpus=[o:PBS_ALL=5]", {"cpus": 2}, 2),
        ("max_run_res.mem=[p:atlas=300b]", {"memory": 100, "project": "atlas"}, 3),
        ("max_run_res.mem=[p:atlas=300b]", {"memory": 100}, 8),
        ("max_run_res.ngpus=[u:ann=0]", {"gpus": 1}, 0),
        ("max_run_res.ngpus=[u:ann=0]", {}, 8),
        ("max_run_res.walltime=[g:ann=1:00:00]", {"walltime": 1800}, 2),
        ("max_run=[p:PBS_GENERIC=3]", {}, 3),
        ("max_queued=[u:ann=1]", {}, 8),
    ],
)
def test_a_limit_counts_its_own_resource(limit, fields, most):
    world = World(limit)
    world.submit(9, **fields)
    assert len(world.match()) == most


def test_claiming_ahead_counts_against_limits_and_spares_jobs_that_must_never_run_twice():
    for limits, fields, claimed in [
        ((), {}, 18),
        ((), {"never_twice": True}, 8),
        (("max_run=[u:ann=11]",), {}, 11),
    ]:
        world = World(*limits)
        world.submit(30, **fields)
        assert len(world.match(ahead=10)) == claimed


def test_each_owner_of_very_short_jobs_gets_a_run_of_them_for_each_cpu():
    world = World("max_run=[u:cat=7]")
    for owner in ("ann", "bob", "cat", "dan"):
        world.submit(30, owner, cpus=2, never_twice=owner == "dan")
    given = world.match(depth=10)
    assert given[:4] == [1, 31, 61, 91]
    assert [sum(job.owner[0] == o for job in world.running) for o in "abcd"] == [11, 11, 7, 1]


def test_short_jobs_that_pass_a_big_one_are_not_queued_up():
    world = World()
    world.submit(cpus=4, walltime=100)
    world.match()
    world.submit(cpus=8), world.submit(30, walltime=1)
    assert len(world.match(depth=10)) == 4


def test_a_soft_limit_is_passed_only_while_nobody_else_waits():
    world = World("max_run_soft=[u:ann=2]", "max_run=[u:ann=5]")
    world.submit(9)
    assert world.match() == [1, 2, 3, 4, 5]
    world.end(3, 4, 5)
    wide = world.submit(owner="bob", cpus=7)
    assert world.match() == []
    world.end(1, 2)
    world.spent = {("ann", "ann"): 9}
    assert world.match() == [wide, 6]


def test_a_job_over_its_soft_limit_does_not_take_the_room_that_a_wide_one_waits_for():
    world = World("max_run_soft=[u:ann=1]", "max_run_res.ncpus=[o:PBS_ALL=6]")
    world.submit(walltime=100)
    assert world.match() == [1]
    world.submit(5, walltime=900), world.submit(owner="bob", cpus=6)
    world.spent = {("bob", "bob"): 10**6}
    assert world.match() == []


def test_a_small_job_backfills_only_if_it_does_not_delay_the_big_one():
    world = World()
    world.submit(cpus=4, walltime=100)
    world.match()
    world.submit(cpus=7)
    too_long = world.submit(cpus=2, walltime=101)
    world.submit(cpus=2)
    in_time = world.submit(cpus=2, walltime=100)
    spare = world.submit(2) - 1
    assert world.match() == [in_time, spare]
    world.end(1, in_time)
    assert world.match() == [2]
    world.end(2)
    assert too_long in world.match()


def test_without_backfill_nothing_passes_a_job_that_waits_for_room():
    world = World(backfill=False)
    world.submit(2, cpus=5, walltime=100), world.submit(walltime=1)
    assert world.match() == [1]


def test_a_job_that_waits_for_a_gpu_leaves_the_other_cpus_to_others():
    world = World()
    world.submit(3, gpus=1), world.submit(9)
    assert world.match() == [1, 2, 4, 5, 6, 7, 8, 9]


def test_only_the_worker_that_is_free_soonest_keeps_room():
    world = World(workers=("a", "b"))
    for worker, walltime in (("a", 900), ("b", 100)):
        world.submit(cpus=4, walltime=walltime)
        world.match(worker)
    world.submit(cpus=8), world.submit(8)
    assert (len(world.match("b")), len(world.match("a"))) == (0, 4)


def test_more_workers_keep_room_the_longer_that_nobody_knows_which_is_first():
    world = World(workers=("a", "b"))
    for worker in "ab":
        world.submit(cpus=4)
        world.match(worker)
    world.submit(cpus=8), world.submit(20)
    world.end(*world.match("b"))
    assert (world.match("a"), len(world.waiting)) == ([], 17)
    world.now += 60
    assert world.match("b") == []


@pytest.mark.parametrize(
    "bound", [{}, {"site": {"cpus": 6}}, {"limit": "max_run_res.ncpus=[u:ann=6]"}]
)
@settings(deadline=None, max_examples=40)
@given(
    st.lists(st.tuples(st.integers(1, 3), st.integers(1, 9), st.booleans()), min_size=1, max_size=9)
)
def test_a_big_job_does_not_starve_under_a_stream_of_small_ones(bound, kinds):
    world = World(*filter(None, [bound.get("limit")]), site=bound.get("site"))
    lasts, big = {}, None
    for step in range(45):
        cpus, seconds, is_declared = kinds[step % len(kinds)]
        for _ in range(3 if step > 5 else 1):
            lasts[world.submit(cpus=cpus, walltime=seconds if is_declared else None)] = seconds
        if step == 5:
            world.waiting = []
            big = world.submit(cpus=6)
        if big in world.match():
            # What ran when it came, and then one round of what could pass it meanwhile.
            assert step <= 5 + 9 + 9
            return
        world.now += 1
        now = world.now * SECOND
        world.end(
            *(j.number for j in world.running if j.started_at + lasts[j.number] * SECOND <= now)
        )
    pytest.fail("it never ran")
