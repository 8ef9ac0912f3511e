"""What-if on a made-up cluster of 2,048 CPUs, with 200 owners in 20 groups and 2,000 shapes."""

import random
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measuring import JOBLEDGER, Row, command_cost, median, run
from benchmarks.server import execute, fresh_database
from jobledger import Ledger
from jobledger.domain.capacity import Resources
from jobledger.domain.job.state import Needs
from jobledger.domain.policy.state import Policy
from jobledger.domain.quantities import SECOND
from jobledger.domain.simulation.scenario import Scenario, Setup, apply
from jobledger.domain.simulation.simulator import Schedule, simulate
from jobledger.domain.simulation.workload import Kind, Run, Workload
from jobledger.domain.site.state import Site

_JOBS, _CPUS, _OWNERS, _GROUPS, _SHAPES_EACH = 100_000, 2048, 200, 20, 10
_TARGET = 20_000
_POOL = Resources(_CPUS, _CPUS * 4 << 30, 0)
_LIGHT, _HEAVY = 0.7, 1.3
#: The offered load, as a share of the CPUs, and the rules.
CASES = {
    "light, fair share": (_LIGHT, Scenario()),
    "backlogged, first come first served": (
        _HEAVY,
        Scenario(settings={"order": "fcfs", "backfill": False}),
    ),
    "backlogged, in order with backfill": (_HEAVY, Scenario(settings={"order": "fcfs"})),
    "backlogged, fair share": (_HEAVY, Scenario()),
    "backlogged, fair share, 2 owners' shares": (
        _HEAVY,
        Scenario(settings={"owner_shares": {"0": 3, "1": 2}}),
    ),
    "backlogged, fair share, 4 jobs an owner": (
        _HEAVY,
        Scenario(limits=("max_run=[u:PBS_GENERIC=4]",)),
    ),
    "backlogged, fair share, 64 CPUs an owner": (
        _HEAVY,
        Scenario(limits=("max_run_res.ncpus=[u:PBS_GENERIC=64]",)),
    ),
}


def rows(server: str, jobs: int = _JOBS) -> Iterator[Row]:
    for name, (load, scenario) in CASES.items():
        made = workload(jobs, load)
        rate = jobs / median(lambda made=made, scenario=scenario: _cpu_seconds(made, scenario))
        yield Row(
            f"Simulate {jobs:,} jobs, {name}",
            f"{rate:,.0f} jobs/s",
            f"up to {_longest_queue(play(made, scenario)):,} waiting",
            target=f"{_TARGET:,}/s",
            met=rate >= _TARGET,
        )
    taken, megabytes = _command(server, workload(jobs, _LIGHT))
    yield Row(
        f"`replay --what-if`, {jobs:,} imported jobs, light: read, two simulations, report",
        f"{taken:.1f} s, {megabytes:.0f} MB",
    )


def workload(jobs: int, load: float) -> Workload:
    """The nth owner submits 1/n as much as the first, as on real clusters a few submit most."""
    chance = random.Random(0)
    shapes = [
        Needs(cpus, cpus * gibibytes << 30, sites=("hpc",), walltime=hours * 3600.0)
        for cpus in (1, 2, 4, 8, 16, 32, 64)
        for gibibytes in (1, 2, 4)
        for hours in (1, 2, 4, 8, 12, 24)
    ]
    kinds = [
        Kind(f"{n}", f"{n % _GROUPS}", None, needs, True)
        for n in range(_OWNERS)
        for needs in chance.sample(shapes, _SHAPES_EACH)
    ]
    weights = [1 / (1 + n // _SHAPES_EACH) for n in range(len(kinds))]
    chosen = chance.choices(range(len(kinds)), weights, k=jobs)
    lasts = [1 + int(chance.random() * kinds[kind].needs.walltime) for kind in chosen]
    work = sum(kinds[kind].needs.cpus * last for kind, last in zip(chosen, lasts, strict=True))
    span = int(work / (_CPUS * load))
    times = sorted(1_700_000_000 + chance.randrange(span) for _ in range(jobs))
    runs = [
        Run(number, -1, 1, kind, at * SECOND, at * SECOND, (at + last) * SECOND, "hpc")
        for number, (kind, at, last) in enumerate(zip(chosen, times, lasts, strict=True), 1)
    ]
    return Workload(kinds, runs)


def play(made: Workload, scenario: Scenario) -> Schedule:
    setup = Setup(Policy(), [], {"hpc": Site("hpc", _POOL, (), None)})
    return simulate(made, apply(scenario, setup), {"hpc": _POOL})


def _cpu_seconds(made: Workload, scenario: Scenario) -> float:
    began = time.process_time()
    if play(made, scenario).obstacles:
        raise RuntimeError("not every job ran")
    return time.process_time() - began


def _longest_queue(schedule: Schedule) -> int:
    steps = [step for s in schedule.slots for step in ((s.arrived_at, 1), (s.started_at, -1))]
    waiting = longest = 0
    for _, change in sorted(steps):
        waiting += change
        longest = max(longest, waiting)
    return longest


def _command(server: str, made: Workload) -> tuple[float, float]:
    with (
        tempfile.TemporaryDirectory() as directory,
        fresh_database(server) as url,
        Ledger.open() as ledger,
    ):
        history, policy = Path(directory, "history.swf"), Path(directory, "policy.yaml")
        history.write_text("".join(_swf(each, made.kinds[each.kind]) for each in made.runs))
        policy.write_text(f"sites: {{hpc: {{cpus: {_CPUS}}}}}\n")
        ledger.import_history(history, site="hpc")
        run(JOBLEDGER, "db", "catch-up")
        execute(url, "VACUUM ANALYZE")
        return command_cost("replay", "--what-if", policy)


def _swf(each: Run, kind: Kind) -> str:
    at, last = each.arrived_at // SECOND, (each.ended_at - each.started_at) // SECOND
    cpus, walltime = kind.needs.cpus, kind.needs.walltime
    return (
        f"{each.number} {at} 0 {last} {cpus} -1 -1 {cpus} {walltime:.0f} -1 1 "
        f"{kind.owner} {kind.group} -1 -1 -1 -1 -1\n"
    )
