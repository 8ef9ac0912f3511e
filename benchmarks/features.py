"""Every feature through each interface, on a mixed ledger and on one ten times its size."""

import os
import random
import tempfile
from collections.abc import Callable, Iterator
from contextlib import chdir
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

from benchmarks import http
from benchmarks.imports import accounting_log
from benchmarks.measuring import JOBLEDGER, RUNS, Row, run, seconds
from benchmarks.pipelines import layers
from benchmarks.server import execute, fresh_database
from jobledger import JobSpec, Ledger, read_file

_SIZES = 10_000, 100_000
_OWNERS = [f"user{n}" for n in range(30)]
_SCRIPT = "#!/bin/sh\n#SBATCH --job-name=fit --mem=1G --time=10 --hold\ntrue\n"
_PAST = "2023-11-16T00:00Z"


class Feature(NamedTuple):
    #: Commands, with `;` between them, that leave the ledger fit to run them again.
    commands: str
    call: Callable[[Ledger], object]
    #: Its answer, or its work, grows with the ledger.
    grows: bool = False


def _features(ids: dict[str, str]) -> Iterator[Feature]:
    failed, blocked, array = ids["failed"], ids["blocked"], ids["array"]
    held = JobSpec(command=["true"], hold=True)
    newest = lambda ledger, **past: ledger.newest(ledger.filter(), ledger.cut(**past), 25)  # noqa: E731
    yield Feature("submit --hold -- true", lambda it: it.submit(held))
    yield Feature(
        "submit --site local fit.sh", lambda it: it.submit_many(read_file("fit.sh").specs)
    )
    yield Feature("sandbox put data", lambda it: it.put_sandbox("data"))
    yield Feature("list", newest)
    yield Feature(f"list --as-of {_PAST}", lambda it: newest(it, as_of=_PAST))
    yield Feature("list --csv", lambda it: list(it.jobs()), grows=True)
    yield Feature(
        "list --json --label batch=7 --state failed",
        lambda it: list(it.jobs(labels={"batch": "7"}, state="failed")),
        grows=True,
    )
    yield Feature(f"show {failed}", lambda it: (it.job(failed), it.attempts(failed)))
    yield Feature(f"show {array}", lambda it: it.counts(array=array), grows=True)
    yield Feature(f"history {failed}", lambda it: it.history(failed))
    yield Feature(f"logs {failed}", lambda it: it.logs(failed, stream="stderr"))
    yield Feature(f"why {failed}", lambda it: it.why(failed))
    yield Feature(f"why {blocked}", lambda it: it.why(blocked))
    yield Feature("why hpc:17", lambda it: it.why("hpc:17"))
    yield Feature("audit --json --type site.*", lambda it: list(it.audit(type="site.*")))
    yield Feature(
        "audit --json --cause exit-code", lambda it: list(it.audit(cause="exit-code")), grows=True
    )
    yield Feature("usage --by owner", lambda it: it.usage(["owner"]), grows=True)
    yield Feature(
        f"release --yes --array {array}; hold --yes --array {array}",
        lambda it: (it.release(array=array), it.hold(array=array)),
        grows=True,
    )
    yield Feature(
        f"rerun {failed}; cancel {failed}", lambda it: (it.rerun(failed), it.cancel(failed))
    )
    yield Feature("site list", lambda it: it.sites())
    yield Feature("site show local", lambda it: it.site("local"))
    yield Feature("site export", lambda it: it.export_sites())
    yield Feature(
        "site drain site3 --reason x; site open site3",
        lambda it: (it.drain_site("site3", reason="x"), it.open_site("site3")),
    )
    yield Feature("limit list", lambda it: it.limits())
    yield Feature("policy show", lambda it: it.policy())
    yield Feature("experiment list", lambda it: it.experiments())
    yield Feature("experiment show 1", lambda it: it.experiment(1).show(), grows=True)
    yield Feature("experiment best 1", lambda it: it.experiment(1).best())
    yield Feature("experiment trials 1 --csv", lambda it: it.experiment(1).trials(), grows=True)
    yield Feature("pipeline list", lambda it: it.pipelines(), grows=True)
    yield Feature("pipeline show 1", lambda it: list(it.pipeline(1).steps()), grows=True)
    yield Feature("import --list", lambda it: it.imports())
    yield Feature(
        "import accounting --site hpc --timezone UTC",
        lambda it: it.import_history("accounting", site="hpc", timezone="UTC"),
        grows=True,
    )
    yield Feature(
        "replay --what-if what-if.yaml --site hpc",
        lambda it: it.what_if("what-if.yaml", site="hpc"),
        grows=True,
    )
    yield Feature(
        "clean --dry-run keep_output=1s",
        lambda it: it.clean(dry_run=True, keep_output=1),
        grows=True,
    )
    yield Feature("checkpoint", lambda it: it.checkpoint(), grows=True)
    yield Feature("replay", lambda it: it.replay(), grows=True)
    yield Feature("verify", lambda it: it.verify(), grows=True)
    yield Feature(
        "export --overwrite copy", lambda it: it.export("copy", overwrite=True), grows=True
    )


def _fill(ledger: Ledger, size: int) -> dict[str, str]:
    """Half ran here, a quarter is imported, and the rest are steps, or are held or blocked."""
    chance = random.Random(size)
    ledger.set_site("local", allow_owners=_OWNERS)
    for n in range(20):
        ledger.add_site(f"site{n}", cpus=16 << n % 5, tags=[f"rack{n % 3}"])
    ledger.set_limits("max_run=[u:PBS_GENERIC=5000]")
    receipts = ledger.submit_many(
        JobSpec(
            function="math:sqrt", args=[-1 if n % 50 == 25 else n], name=f"fit-{n % 997}",
            owner=_OWNERS[int(chance.paretovariate(1)) % 30], account=f"a{n % 12}",
            memory=chance.choice(["256mb", "1gb"]), labels={"batch": str(n // 100 % 50)},
        )
        for n in range(size // 2)
    )  # fmt: skip
    ledger.work(until_idle=True)
    ledger.start_pipeline(layers(size // 10)).work()
    array = ledger.submit(JobSpec(command=["true"], array=range(size // 10), hold=True))
    after = JobSpec(command=["true"], after=array.id)
    blocked = ledger.submit_many([after] * (size // 20))
    Path("accounting").write_text("".join(accounting_log(size // 4)))
    ledger.import_history("accounting", site="hpc", timezone="UTC")
    search = ledger.start_experiment(search_space={"x": {"_type": "uniform", "_value": [0, 1]}})
    for _ in range(size // 50):
        search.tell(search.ask(), chance.random())
    Path("fit.sh").write_text(_SCRIPT)
    Path("data").write_bytes(chance.randbytes(1 << 20))
    Path("what-if.yaml").write_text("sites: {hpc: {cpus: 4096}}")
    http.catch_up(ledger)
    return {"failed": receipts[25].id, "blocked": blocked[-1].id, "array": array.id}


def _time(ledger: Ledger, work: Callable[[], object]) -> float:
    """The best of four runs; of two if it takes over a second, and of one if over five."""
    # Or the server would be following the last feature's writes while this one is timed.
    http.catch_up(ledger)
    first = seconds(work)
    more = 0 if first > 5 else 1 if first > 1 else RUNS
    return min([first, *(seconds(work) for _ in range(more))])


def _commands(line: str) -> None:
    for command in line.split("; "):
        run(JOBLEDGER, *command.split())


def _measure(server: str, size: int) -> list[tuple[Feature, list[float]]]:
    with (
        tempfile.TemporaryDirectory() as directory,
        patch.dict(os.environ, PYTHONPATH=os.getcwd()),
        chdir(directory),
        fresh_database(server) as url,
        Ledger.open() as ledger,
    ):
        ids = _fill(ledger, size)
        execute(url, "VACUUM ANALYZE")
        with http.serving(ledger) as (_, address), Ledger.open(**address) as remote:
            return [
                (each, [_time(ledger, way) for way in _ways(each, ledger, remote)])
                for each in _features(ids)
            ]


def _ways(feature: Feature, ledger: Ledger, remote: Ledger) -> list[Callable[[], Any]]:
    return [
        lambda: _commands(feature.commands),
        lambda: feature.call(ledger),
        lambda: feature.call(remote),
    ]


def rows(server: str) -> Iterator[Row]:
    small, large = (_measure(server, size) for size in _SIZES)
    for (_, before), (feature, after) in zip(small, large, strict=True):
        # Below this, the noise is larger than any growth.
        growth = max(b / max(a, 0.01) for a, b in zip(before, after, strict=True))
        most = 12 if feature.grows else 2
        yield Row(
            f"`{feature.commands}`", _said(after), f"a tenth: {_said(before)}",
            f"{max(growth, 1):.1f}", f"at most {most}", growth <= most,
        )  # fmt: skip


def _said(times: list[float]) -> str:
    return " / ".join(f"{each * 1000:,.0f}" for each in times) + " ms"
