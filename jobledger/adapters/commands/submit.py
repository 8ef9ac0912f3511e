"""`submit`."""

import sys
from collections.abc import Iterator
from typing import Any

import click
from msgspec import structs

from jobledger.adapters.client import submitting, views
from jobledger.adapters.client.client import Client
from jobledger.adapters.commands import data, job_options, terminal, wording
from jobledger.adapters.commands.command import open_ledger
from jobledger.domain.job.spec import Spec
from jobledger.domain.job.state import FAILED, FINAL, Job
from jobledger.domain.site.state import LOCAL
from jobledger.engine.messages import CHUNK

_MOST_EXPLAINED = 20


@click.command(cls=job_options.JobsCommand)
@job_options.job_options
def submit(key: str | None, dry_run: bool, as_json: bool, **given: Any) -> None:
    """Submit jobs and print their ids.

    A file may be native YAML or JSON, DIRAC JDL, or a #PBS or #SBATCH script, and options
    override what it says. A job that fails sanity is recorded too, and the exit status is 1.
    """
    specs, ledger = job_options.specs_from(**given), open_ledger()
    if dry_run:
        return check(ledger, specs, as_json)
    has_failed, awaited = False, set[tuple[str, ...]]()
    for job in store(ledger, specs, key):
        if as_json:
            data.print_json(views.JobInfo.of(job))
        else:
            print(job.id)
        has_failed |= job.state is FAILED and not job.attempt and not job.array_size
        if job.state not in FINAL:
            awaited.add(job.needs.sites)
    sys.stdout.flush()
    if awaited:
        _warn_of_no_worker(ledger, awaited)
    sys.exit(int(has_failed))


def _warn_of_no_worker(ledger: Client, awaited: set[tuple[str, ...]]) -> None:
    """`awaited` has the sites that each job asks for. One that names none takes any."""
    served = {w.joined.site for w in ledger.port.workers() if w.alive and w.joined.only is None}
    if not any(served.intersection(sites or served) for sites in awaited):
        sites = min(awaited) or (LOCAL,)
        where, option = ("", "") if LOCAL in sites else (f" at {sites[0]}", f" --site {sites[0]}")
        terminal.warn(
            f"No worker is alive{where}, so nothing will run yet. "
            f"Start one: jobledger worker{option}"
        )


def store(ledger: Client, specs: list[Spec], key: str | None) -> Iterator[Job]:
    """Submit, saying on stderr which jobs failed at once or can never run, and why."""
    job_options.keep_off_login_node(specs, ledger.policy().default_site)
    failures, kinds = 0, list[object]()
    is_shown = len(specs) > CHUNK and sys.stderr.isatty() and not sys.stdout.isatty()
    bar: Any = click.progressbar(length=len(specs), file=sys.stderr, hidden=not is_shown)
    with bar:
        for jobs in submitting.submit(ledger.port, specs, key, False, False):
            bar.update(len(jobs))
            for job in jobs:
                yield job
                if job.state is FAILED and not job.attempt and not job.array_size:
                    failures += 1
                    for reason in ledger.why(job.id).reasons if failures <= _MOST_EXPLAINED else ():
                        terminal.warn(f"job {job.id} failed {reason.code}: {reason.message}")
                # Jobs that need the same get the same answer.
                elif len(kinds) < _MOST_EXPLAINED and (job.owner, job.needs) not in kinds:
                    kinds.append((job.owner, job.needs))
                    _warn_if_stuck(ledger, job)
    if failures > _MOST_EXPLAINED:
        terminal.warn(f"{failures:,} jobs failed in all: see `jobledger list --state failed`")


def _warn_if_stuck(ledger: Client, job: Job) -> None:
    reasons = ledger.why(job.id).reasons
    codes = {reason.code for reason in reasons}
    is_shut_out = len(job.needs.sites) == 1 and codes & {"banned", "draining"}
    if "never" in codes or is_shut_out:
        for reason in reasons:
            terminal.warn(f"warning: job {job.id}: {reason.message}")


def check(ledger: Client, specs: list[Spec], as_json: bool) -> None:
    job_options.keep_off_login_node(specs, ledger.policy().default_site)
    chunks = submitting.submit(ledger.port, specs, None, True, False)
    has_failed = False
    for spec, job in zip(specs, (job for jobs in chunks for job in jobs), strict=True):
        has_failed |= job.state is FAILED
        if as_json:
            data.print_json(
                structs.asdict(views.JobInfo.of(job)) | {"id": None, "spec": views.plain(spec)}
            )
        else:
            verdict = f"would fail: {job.message}" if job.state is FAILED else "would pass"
            terminal.say(f"{terminal.printable(spec.name or wording.what_runs(spec))}: {verdict}")
    sys.exit(int(has_failed))
