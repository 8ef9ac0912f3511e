"""The console's pages in front of a million jobs, now and at a past time."""

from collections.abc import Iterator
from functools import partial
from urllib.parse import urlencode

import requests

from benchmarks import http
from benchmarks.measuring import Row
from benchmarks.server import fresh_database
from jobledger import Ledger

_JOBS = 1_000_000


def rows(server: str) -> Iterator[Row]:
    with fresh_database(server) as url, Ledger.open() as ledger:
        list(http.fill(ledger, url, _JOBS))
        with http.serving(ledger) as (_, address):
            yield from pages(ledger, address)


def pages(ledger: Ledger, address: dict[str, str]) -> Iterator[Row]:
    """The past is the moment at which half of the jobs had been submitted."""
    total = ledger.count()
    past = {"as_of": ledger.job(total // 2).submitted_at.isoformat()}
    paths = ["", "jobs", "jobs?state=failed", f"jobs/{total // 4}", "sites", "experiments"]
    paths += ["pipelines", "audit", "audit?type=job.failed", "usage", "activity", "usage/table"]
    with requests.Session() as browser:
        browser.trust_env = False
        browser.post(f"{address['url']}/console/login", {"token": address["token"]})

        def load(path: str) -> None:
            answer = browser.get(f"{address['url']}/console/{path}", allow_redirects=False)
            if answer.status_code != 200:
                raise RuntimeError(f"{path} answered {answer.status_code}")

        for path in paths:
            yield http.p95(f"`/console/{path}`, now", partial(load, path), 200)
            then = path + "?&"["?" in path] + urlencode(past)
            yield http.p95(f"`/console/{path}`, past", partial(load, then), 1000)
