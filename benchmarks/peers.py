"""Jobledger and other job systems under the same workloads, run by `../shared/peers`."""

from collections.abc import Iterator

from benchmarks import harness
from benchmarks.measuring import Row, median, naps, seconds
from benchmarks.server import execute, fresh_database, table_bytes
from jobledger import Ledger

#: The peers that keep a finished job.
_KEEPERS = ("procrastinate", "absurd", "dbos", "eventsourcing")
#: Each workload's name, its figure, and the ratio to the best keeper that is the target.
_WORKLOADS = {
    "W1": ("Bulk submit", "jobs_per_s", 3),
    "W3x1": ("Drain, one worker", "jobs_per_s", 8),
    "W3x2": ("Drain, two workers", "jobs_per_s", 5),
    "W2x1": ("Single submits, one client", "calls_per_s", 1.2),
    "W2x8": ("Single submits, eight clients", "calls_per_s", 1),
    "W4": ("Submit to start, median", "p50_ms", 1),
}


def rows(server: str) -> Iterator[Row]:
    if not harness.is_there():
        return
    found = {}
    for workload, (work, figure, target) in _WORKLOADS.items():
        found[workload] = harness.run(server, workload, "jobledger", "pgqueuer", *_KEEPERS)
        figures = {peer: line[figure] for peer, line in found[workload].items()}
        yield from _compare(f"{work} ({workload})", figures, figure.endswith("_ms"), target)

    stored = found["W3x1"]["jobledger"]["bytes_per_job_compacted"]
    others = ", ".join(f"{p} {found['W3x1'][p]['bytes_per_job_compacted']:,.0f}" for p in _KEEPERS)
    yield Row(
        "Storage, compacted", f"{stored:,.0f} B a job", others, "", "under 2,000", stored < 2000
    )

    followed = _followed_bytes(server)
    yield Row("Added once hashes, timeline and attempts catch up", f"{followed:,.0f} B a job")

    stock = harness.run(server, "W5", "eventsourcing")["eventsourcing"]["runner_events_per_s"]
    ours = _rebuild_rate(server)
    yield Row(
        "Rebuild of `jobs` from nothing (W5)", f"{ours:,.0f} events/s",
        f"`ProjectionRunner` {stock:,.0f}", f"{ours / stock:.0f}", "50", ours / stock >= 50,
    )  # fmt: skip


def _compare(work: str, figures: dict[str, float], is_time: bool, target: float) -> Iterator[Row]:
    form = "{:.2f} ms" if is_time else "{:,.0f}/s"
    ours = figures["jobledger"]
    ratios = {peer: theirs / ours if is_time else ours / theirs for peer, theirs in figures.items()}
    keepers = sorted(_KEEPERS, key=ratios.__getitem__)
    against = ", ".join(f"{peer} {form.format(figures[peer])}" for peer in keepers)
    ratio = ratios[keepers[0]]
    yield Row(work, form.format(ours), against, f"{ratio:.2f}", f"{target:g}", ratio >= target)
    yield Row("", "", f"pgqueuer {form.format(figures['pgqueuer'])}", f"{ratios['pgqueuer']:.2f}")


def _rebuild_rate(server: str) -> float:
    with fresh_database(server) as url, Ledger.open() as ledger:
        ledger.submit_many(naps(30_000))
        ledger.work(until_idle=True)

        def rate() -> float:
            execute(url, "TRUNCATE jobledger.jobs")
            taken = seconds(lambda: ledger.rebuild("jobs"))
            if ledger.count(state="succeeded") != 30_000:
                raise RuntimeError("the rebuild lost jobs")
            return ledger.port.head() / taken

        return median(rate)


def _followed_bytes(server: str) -> float:
    with fresh_database(server) as url, Ledger.open() as ledger:
        ledger.submit_many(naps(30_000))
        ledger.work(until_idle=True)
        ledger.usage(["owner"])
        ledger.verify()
        execute(url, "VACUUM FULL")
        return table_bytes(url, "hashes", "timeline", "attempts") / 30_000
