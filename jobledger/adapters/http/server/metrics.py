"""The ledger's state as Prometheus metrics. Every server gives the same."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from prometheus_client.core import GaugeMetricFamily, Metric

from jobledger.adapters.http.server.census import Count
from jobledger.domain.job.state import State
from jobledger.engine.feeds.port import Lags
from jobledger.engine.messages import Presence


def _gauge(name: str, help: str, labels: str, values: Mapping[Any, float]) -> Metric:
    family = GaugeMetricFamily(f"jobledger_{name}", help, labels=labels.split())
    for key, value in values.items():
        family.add_metric(list(map(str, key if isinstance(key, tuple) else [key])), value)
    return family


class Readings(NamedTuple):
    lags: Lags
    sites: Sequence[str]
    workers: Sequence[Presence]
    jobs: Mapping[State, Count]

    def collect(self) -> Iterator[Metric]:
        lags = self.lags
        jobs = {state: count.jobs for state, count in self.jobs.items()}
        ages = {state: round(count.age, 3) for state, count in self.jobs.items()}
        # A site with no worker must read 0, for an alert to see it.
        workers = Counter({(site, kind): 0 for site in self.sites for kind in ("alive", "silent")})
        workers.update((w.joined.site, "alive" if w.alive else "silent") for w in self.workers)
        behind = "How many events the log has after its position."
        yield _gauge("log_head", "The position of the last event.", "", {(): lags.head})
        yield _gauge("jobs", "Jobs. An array counts as its elements.", "state", jobs)
        yield _gauge("jobs_age_seconds", "How old that count of jobs may be.", "state", ages)
        yield _gauge("workers", "Workers that hold a lease.", "site state", workers)
        yield _gauge("follower_lag_events", behind, "follower", lags.followers)
        yield _gauge("webhook_lag_events", behind, "webhook", lags.webhooks)
        yield _gauge("webhook_failures", "Tries since its last delivery.", "webhook", lags.failures)
