"""`run`."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click
from msgspec.structs import replace

from jobledger.adapters.client import fitting, waiting
from jobledger.adapters.client.client import Client
from jobledger.adapters.client.views import JobInfo
from jobledger.adapters.commands import data, job_options, submit, terminal
from jobledger.adapters.commands.command import interrupt_on_termination, open_ledger
from jobledger.adapters.commands.job_output import JobOutput
from jobledger.adapters.commands.story import warn_stuck
from jobledger.adapters.executors.installed import is_remote
from jobledger.adapters.worker.worker import Worker
from jobledger.domain.job.spec import Spec
from jobledger.domain.job.state import SUCCEEDED, Job
from jobledger.domain.site.state import LOCAL


@click.command(cls=job_options.JobsCommand)
@job_options.job_options
@click.option("--slots", type=click.IntRange(1), help="CPUs to use. Default: all.")
def run(key: str | None, dry_run: bool, slots: int | None, as_json: bool, **given: Any) -> None:
    """Submit jobs, work on those alone, and show their output.

    It exits as they did, and Ctrl-C cancels them. With --json, their output goes to stderr.
    """
    specs, ledger = job_options.specs_from(**given), open_ledger()
    sites = _sites(ledger, specs, slots)
    if dry_run:
        return submit.check(ledger, specs, as_json)
    interrupt_on_termination()
    ids = [job.id for job in submit.store(ledger, specs, key)]
    status, has_outputs = 0, any(spec.outputs or spec.output_data for spec in specs)
    with _working_on(ledger, ids, sites, slots), waiting.waiter(ledger.port, warn_stuck) as waiter:
        output = JobOutput(all_to_stderr=as_json)
        for id in _runnable(ledger, ids):
            output.show(waiter.follow(id, since=1))
            [job] = ledger.port.jobs([id])
            if as_json:
                data.print_json(JobInfo.of(job))
            if has_outputs and job.state is SUCCEEDED:
                _warn_of_outputs(ledger, id)
            status = _conclude(ledger, job, status)
    sys.exit(status)


def _sites(ledger: Client, specs: list[Spec], slots: int | None) -> list[str]:
    """Where to work: here, or at sites that can be driven from here. Others have their workers."""
    port = ledger.port
    ours = {LOCAL, *(each.name for each in port.sites() if is_remote(str(each.executor)))}
    default, chosen = port.policy().default_site or LOCAL, []
    for spec in specs:
        if names := tuple(name for name in spec.sites or [default] if name in ours):
            what = spec.name or "the job"
            chosen.append(fitting.site_for(port, replace(spec, sites=names), what, None, slots))
    return list(dict.fromkeys(chosen)) or [LOCAL]


@contextmanager
def _working_on(
    ledger: Client, ids: list[str], sites: list[str], slots: int | None
) -> Iterator[None]:
    workers = [ledger.worker(site=site, slots=slots, only=ids, grace=0) for site in sites]
    errors: list[BaseException] = []

    def work(worker: Worker) -> None:
        try:
            worker.run()
        except BaseException as error:
            errors.append(error)
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGUSR1)

    def fail(*_: object) -> None:
        raise errors[0]

    signal.signal(signal.SIGUSR1, fail)
    threads = [threading.Thread(None, work, "jobledger-worker", [each]) for each in workers]
    try:
        for thread in threads:
            thread.start()
        yield
    except BaseException as error:
        why = "was interrupted" if isinstance(error, KeyboardInterrupt) else "ended early"
        ledger.cancel(*ids, reason=f"`jobledger run` {why}")
        raise
    finally:
        signal.signal(signal.SIGUSR1, signal.SIG_IGN)
        for worker in workers:
            worker.stop()
        for thread in threads:
            thread.join()


def _runnable(ledger: Client, ids: list[str]) -> Iterator[str]:
    for id in ids:
        if ledger.port.jobs([id])[0].array_size:
            yield from (element.id for element in ledger.jobs(array=id))
        else:
            yield id


def _warn_of_outputs(ledger: Client, id: str) -> None:
    for file in ledger.attempt(id).outcome.files:
        if file.note and file.role in ("output", "data"):
            terminal.warn(f"warning: job {id}: the output {file.name}: {file.note}")


def _conclude(ledger: Client, job: Job, status: int) -> int:
    """Say how a job ended unless it succeeded, and give the exit status so far."""
    if job.state is SUCCEEDED:
        return status
    if job.cause != "sanity":
        terminal.warn(f"job {job.id} {job.state}{f': {job.message}' if job.message else ''}")
    killer = job.cause == "signal" and ledger.attempt(job.id).outcome.signal
    return status or job.exit_code or (128 + killer if killer else 1)
