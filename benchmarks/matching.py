"""Matching and `why` beside a million jobs that cannot run, at a hundred sites; and
drains of many shapes."""

import statistics
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from benchmarks.measuring import Row, median, naps, seconds, span
from benchmarks.server import execute, fresh_database
from jobledger import JobSpec, Ledger
from jobledger.domain.capacity import Resources
from jobledger.domain.job.reports import End
from jobledger.domain.matching import Room
from jobledger.domain.site.description import Description
from jobledger.domain.worker import WorkerJoined
from jobledger.engine.messages import SiteChange, Sync

_JOBS, _SITES, _OWNERS = 1_000_000, 100, 50
_NODE = Resources(256, 1 << 40, 0)


class _Worker:
    """Claims through the port, and runs nothing."""

    def __init__(self, ledger: Ledger, site: str) -> None:
        self._port, self._batch = ledger.port, 0
        self._name = self._port.join(WorkerJoined(site, "bench", site, 1, _NODE)).worker

    def sync(self, ended: list[str], cpus: int) -> list[str]:
        self._batch += 1
        now = self._port.now()
        reports = [End(id, 1, now, now) for id in ended]
        room = Room(Resources(cpus, _NODE.memory, 0))
        answer = self._port.sync(Sync(self._name, self._batch, [*reports], room=room))
        return [order.job for order in answer.orders]


def _blocked(gate: str) -> Iterator[JobSpec]:
    """Half wait on a job. Half are over a limit, in 5,000 shapes, and half of those name a site."""
    for n in range(_JOBS // 2):
        owner, kind = f"user{n % _OWNERS}", n // _OWNERS % 200
        fields = {"site": f"site{kind}"} if kind < _SITES else {"memory": kind << 20}
        yield JobSpec(command=["true"], owner=owner, **fields)
    for n in range(_OWNERS):
        yield JobSpec(
            command=["true"], owner=f"user{n}", after=gate, array=range(_JOBS // 2 // _OWNERS)
        )


def _row(work: str, measure: Callable[[], float], limit: int) -> Row:
    times = sorted(measure() * 1000 for _ in range(40))
    high = times[-3]
    figure = f"{statistics.median(times):.1f} ms (p95 {high:.1f} ms)"
    return Row(
        work, figure, target=f"under {limit} ms" * bool(limit), met=high < limit if limit else None
    )


def _drain(server: str, specs: Callable[[], Iterable[JobSpec]]) -> float:
    def rate() -> float:
        with fresh_database(server), Ledger.open() as ledger:
            ledger.port.set_site(SiteChange("local", allow=("*",)))
            count = len(ledger.submit_many(specs()))
            ledger.work(until_idle=True)
            return count / span(ledger)

    return median(rate)


def rows(server: str) -> Iterator[Row]:
    yield from _beside_blocked(server)
    one = _drain(server, lambda: naps(100_000))
    many = _drain(server, lambda: (s for n in range(20) for s in naps(5000, owner=f"user{n}")))
    yield Row(
        "Drain 100,000 of 20 owners", f"{many:,.0f}/s", f"one {one:,.0f}/s", f"{many / one:.2f}"
    )
    unlike = _drain(server, lambda: (s for n in range(3000) for s in naps(1, walltime=1000 + n)))
    yield Row("Drain 3,000, each of a shape of its own", f"{unlike:,.0f}/s")


def _beside_blocked(server: str) -> Iterator[Row]:
    with fresh_database(server) as url, Ledger.open() as ledger:
        ledger.port.add_sites({f"site{n}": Description() for n in range(_SITES)}, "*", False)
        ledger.set_policy(stall_after=3600)
        ledger.set_limits("max_run=[u:PBS_GENERIC=2]")
        gate = ledger.submit(JobSpec(command=["true"], hold=True))
        receipts = ledger.submit_many(_blocked(gate.id))
        execute(url, "VACUUM ANALYZE")
        execute(url, "CHECKPOINT")
        worker, *_ = [_Worker(ledger, f"site{n}") for n in range(_SITES)]
        if len(worker.sync([], _NODE.cpus)) != 2 * _OWNERS:
            raise RuntimeError("the limits were not reached")

        def match() -> float:
            job = ledger.submit(JobSpec(command=["true"], owner="newcomer"))
            claimed: list[str] = []
            taken = seconds(lambda: claimed.extend(worker.sync([], 8)))
            if claimed != [job.id]:
                raise RuntimeError(f"the worker got {claimed}")
            worker.sync(claimed, 0)
            return taken

        def why(id: str, **past: int) -> float:
            return seconds(lambda: ledger.why(id, **past))

        beside = f"beside {_JOBS:,} blocked jobs and {_SITES} sites"
        yield _row(f"Match another owner's job, {beside}", match, 20)
        limited, free = receipts[_JOBS // 2 - 1].id, ledger.submit(JobSpec(command=["true"])).id
        yield _row("`why` of the last job that a limit blocks", partial(why, limited), 100)
        yield _row(
            "`why` of one that a dependency blocks", partial(why, f"{receipts[-1].id}[7]"), 100
        )
        yield _row("`why` of one that could run at any site", partial(why, free), 100)
        past = partial(why, limited, position=ledger.port.head())

        def follow() -> None:
            while not ledger.port.past.catch_up(wait=True).is_done:
                pass
            execute(url, "VACUUM ANALYZE")

        follow()
        ledger.cancel(*[each.id for each in receipts[:1000]])
        follow()
        yield _row("`why` of the first of those in the past, 1,000 cancelled since", past, 100)
        for more, what in (
            (receipts[-10:], f"{_JOBS // 10:,} more cancelled that waited on a job"),
            (receipts[1000:51_000], "50,000 more that waited on a limit"),
        ):
            ledger.cancel(*[each.id for each in more])
            follow()
            taken = median(past)
            yield Row(
                f"The same, and {what}", f"{taken * 1000:.0f} ms", target="under 100 ms",
                met=taken < 0.1,
            )  # fmt: skip
