"""`jobledger serve` in front of a million jobs: lists, bulk work, idle clients, and disk."""

import json
import statistics
import subprocess
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from unittest.mock import patch
from urllib.parse import urlencode

import psutil
import psycopg

from benchmarks.measuring import JOBLEDGER, RUNS, Row, command_times, naps, seconds, span, workers
from benchmarks.server import execute, fresh_database
from jobledger import JobSpec, Ledger
from jobledger.adapters.executors.contract import Observations
from jobledger.adapters.http.link import Link
from jobledger.adapters.worker.shift import Clock, Shift
from jobledger.adapters.worker.stopping import Stopping
from jobledger.domain.capacity import Resources
from jobledger.domain.matching import Room
from jobledger.domain.worker import WorkerJoined
from jobledger.engine.messages import SiteChange

_JOBS = 1_000_000
_OWNERS = [f"user{n}" for n in range(20)]
_WORKERS, _READERS = 200, 100
#: Long enough for every idle worker to sync once, and to renew its watch twice.
_IDLE_SECONDS = 65


def rows(server: str) -> Iterator[Row]:
    with fresh_database(server) as url, Ledger.open() as ledger:
        yield from fill(ledger, url, _JOBS)
        with serving(ledger) as (process, address):
            yield from lists(ledger, address)
            yield from command_line(address)
            yield from idle(ledger, process, address)
        yield from rates(ledger)


def fill(ledger: Ledger, url: str, count: int) -> Iterator[Row]:
    """Finished jobs of twenty owners, a few of them unlike the rest, and 1% still to run."""
    ledger.port.set_site(SiteChange("local", allow=(*_OWNERS, "rare")))
    ledger.add_site("annex", cpus=1)
    written = _sizes(url)["log"]
    odd = dict.fromkeys(("owner", "name", "account"), "rare")
    for batch in range(100):
        site = ["annex"] if batch == 99 else []
        ledger.submit_many(naps(count // 100, owner=_OWNERS[batch % len(_OWNERS)], site=site))
        if batch % 10 == 5:
            ledger.submit(JobSpec(command=["false"], labels={"run": "rare"}, **odd))
        ledger.work(until_idle=True)
    catch_up(ledger)
    execute(url, "VACUUM ANALYZE")
    sizes = _sizes(url)
    yield Row("Written to PostgreSQL's WAL", f"{(sizes.pop('log') - written) / count:,.0f} B a job")
    parts = ", ".join(f"`{n}` {size / count:,.0f}" for n, size in sizes.items() if size > count)
    yield Row("On disk, not compacted", f"{sum(sizes.values()) / count:,.0f} B a job", parts)
    execute(url, "CHECKPOINT")


def catch_up(ledger: Ledger) -> None:
    while ledger.port.proof.catch_up() | (not ledger.port.past.catch_up(wait=True).is_done):
        pass


def _sizes(url: str) -> dict[str, int]:
    query = """SELECT relname, pg_total_relation_size(relid) FROM pg_stat_user_tables
               UNION ALL SELECT 'log', (pg_current_wal_lsn() - '0/0')::bigint ORDER BY 2 DESC"""
    with psycopg.connect(url) as connection:
        return dict(connection.execute(query).fetchall())


@contextmanager
def serving(ledger: Ledger) -> Iterator[tuple[psutil.Process, dict[str, str]]]:
    """The server, and the `url` and `token` that reach it."""
    token = ledger.create_token(ledger.port.access.identity().name, "operator").token
    command = [JOBLEDGER, "serve", "--json", "--port", "0"]
    with psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        try:
            yield process, {"url": json.loads(process.stdout.readline())["url"], "token": token}
        finally:
            process.terminate()


def _variables(address: dict[str, str]) -> dict[str, str]:
    return {f"JOBLEDGER_{name.upper()}": value for name, value in address.items()}


def lists(ledger: Ledger, address: dict[str, str]) -> Iterator[Row]:
    """Pages of 100, for a viewer, whose answers cost the most to prepare."""
    total, head = ledger.count(), ledger.port.head()
    late = ledger.job(total * 98 // 100).submitted_at.isoformat()
    early = ledger.job(total // 50).submitted_at.isoformat()
    filters: dict[str, dict[str, object]] = {
        "no filter": {},
        **{f"state {each}": {"state": each} for each in ("succeeded", "waiting", "failed")},
        "unfinished": {"state": ["waiting", "held", "running"]},
        "a common owner": {"owner": _OWNERS[9]},
        "owner and state": {"owner": _OWNERS[-1], "state": "waiting"},
        **{f"a rare {each}": {each: "rare"} for each in ("owner", "account", "name")},
        "a rare pattern": {"name": "*are"},
        "a rare label": {"label": "run=rare"},
        "a rare cause": {"cause": "exit-code"},
        "the last 2% by time": {"since": late},
        "the first 2% by time": {"until": early},
    }
    routes = {
        **{("jobs", name): query for name, query in filters.items()},
        ("jobs", "a deep cursor"): {"after": total * 9 // 10},
        ("jobs", "in the past"): {"position": head // 2, "after": total // 4},
        ("jobs/counts", "state failed"): {"state": "failed"},
        ("jobs/counts", "no filter"): {},
        ("events", "no filter"): {},
        ("events", "a deep cursor"): {"after": head * 9 // 10},
        ("events", "one job"): {"job": total // 2},
        ("events", "a rare type"): {"type": "job.failed"},
        ("events", "a rare actor"): {"actor": "rare"},
        **{(each, "all"): {} for each in ("sites", "experiments")},
    }
    address = address | {"token": ledger.create_token("viewer", "viewer").token}
    with closing(Link(**address)) as link, Ledger.open(**address) as remote:
        for (route, name), query in routes.items():
            call = partial(link.fetch, f"/v1/{route}?{urlencode(query, doseq=True)}")
            if json.loads(call()).get("items") == [] and route == "jobs":
                raise RuntimeError(f"nothing has {name}")
            yield p95(f"`GET /v1/{route}`, {name}", call)
        for name, query in filters.items():
            given = {"labels": {"run": "rare"}} if "label" in query else query
            call = partial(remote.newest, *remote.select(**given), 100)
            yield p95(f"The client's newest, {name}", call)


def p95(work: str, call: Callable[[], object], target: int = 100) -> Row:
    """Of 100 calls, or of 20 if they are slow, or of 3 if they take seconds."""
    call()
    times = [seconds(call) for _ in range(3)]
    times += [seconds(call) for _ in range(17 * (sum(times) < 3))]
    times += [seconds(call) for _ in range(80 * (sum(times) < 1))]
    took = statistics.quantiles(times, n=20, method="inclusive")[-1] * 1e3
    return Row(work, f"{took:.0f} ms", target=f"p95 under {target:,} ms", met=took < target)


def command_line(address: dict[str, str]) -> Iterator[Row]:
    variables = [f"{name}={value}" for name, value in _variables(address).items()]
    command = (JOBLEDGER, "list", "-n", 20)
    ours, direct = command_times(("env", *variables, *command), ("env", *command))
    against = f"direct {direct * 1e3:.0f} ms"
    yield Row("`list -n 20` over HTTP", f"{ours * 1e3:.0f} ms", against, f"{ours / direct:.2f}")


class _Idle:
    """An executor with room, to which no job ever comes."""

    poll = Observations
    descriptors, held, backlog = list, set, float

    def room(self) -> Room:
        return Room(Resources(1, 1 << 30, 0))

    def cancel(self, _: object) -> None:
        pass

    withdraw = preempt = cancel


def _work(url: str, token: str, stopping: Stopping) -> None:
    """A real worker's talk with the server, without its processes."""
    with Ledger.open(url=url, token=token) as ledger:
        port, executor = ledger.port, _Idle()
        member = port.join(WorkerJoined("local", "nodes", "node", 1, executor.room().free))
        with closing(port.watch(True, member.worker)) as watch:
            Shift(port, member, executor, Clock(member.now), stopping, Counter()).work(watch, False)
        port.leave(member.worker, "it was stopped")


def idle(ledger: Ledger, server: psutil.Process, address: dict[str, str]) -> Iterator[Row]:
    token = ledger.create_token("nodes", "worker", site="local").token
    stops = [Stopping(0) for _ in range(_WORKERS)]
    threads = [threading.Thread(target=_work, args=(address["url"], token, s)) for s in stops]
    with ExitStack() as stack:
        for thread in threads:
            thread.start()
            stack.callback(thread.join)
        stack.callback(lambda: [stop.ask() for stop in stops])
        links = [stack.enter_context(closing(Link(**address))) for _ in range(_READERS)]
        for link in links:
            link.send("/v1/events/stream?type=job.submitted", None, 60)
        streams = [link.receive() for link in links]
        while len(ledger.port.workers()) < _WORKERS:
            time.sleep(0.1)
        time.sleep(10)

        def spent(wait: float) -> float:
            before = sum(server.cpu_times()[:2])
            time.sleep(wait)
            return sum(server.cpu_times()[:2]) - before

        share = spent(_IDLE_SECONDS) / _IDLE_SECONDS
        if sum(each.alive for each in ledger.port.workers()) != _WORKERS:
            raise RuntimeError("a worker's lease has lapsed")
        yield Row(
            f"The server, with {_WORKERS} idle workers and {_READERS} stream readers",
            f"{share:.1%} of a core, {server.memory_info().rss / 1e6:.0f} MB",
            target="under 10%", met=share < 0.1,
        )  # fmt: skip
        before, began = sum(server.cpu_times()[:2]), time.perf_counter()
        ledger.submit(JobSpec(command=["true"], site="annex"))
        for stream in streams:
            if not any(line.startswith(b"data:") for line in stream):
                raise RuntimeError("a stream has ended")
        told = time.perf_counter() - began
        time.sleep(3)
        cost = sum(server.cpu_times()[:2]) - before - share * (told + 3)
        yield Row("One submit, which wakes them all", f"{cost:.2f} s of CPU, {told:.2f} s to read")


def rates(ledger: Ledger) -> Iterator[Row]:
    """The two ways take turns. No server runs beside the direct one, to take CPU from it."""

    def measure(variables: dict[str, str]) -> tuple[float, float, float]:
        catch_up(ledger)
        with patch.dict("os.environ", variables), Ledger.open() as client:
            last = client.submit(next(naps(1)))
            single = 1000 / seconds(lambda: list(map(client.submit, naps(1000))))
            bulk = 30_000 / seconds(lambda: [client.submit_many(naps(1000)) for _ in range(30)])
            with workers(ledger, 1):
                while ledger.job(int(last.id) + 31_000).state != "succeeded":
                    time.sleep(0.1)
        return bulk, 31_001 / span(ledger, since=last.submitted_at), single

    def over_http() -> tuple[float, float, float]:
        with serving(ledger) as (_, address):
            return measure(_variables(address))

    rounds = [(over_http(), measure({})) for _ in range(RUNS)]
    for n, work in enumerate(("Bulk submit", "Drain, one worker", "Single submits")):
        ours, direct = (statistics.median(each[way][n] for each in rounds) for way in (0, 1))
        row = Row(
            f"{work} over HTTP", f"{ours:,.0f}/s", f"direct {direct:,.0f}/s", f"{ours / direct:.2f}"
        )
        yield row._replace(target="0.5", met=ours >= direct / 2) if n < 2 else row
