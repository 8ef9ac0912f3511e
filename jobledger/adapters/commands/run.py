"""`run`."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from jobledger.adapters.client import waiting
from jobledger.adapters.client.client import Client
from jobledger.adapters.client.views import JobInfo
from jobledger.adapters.commands import data, job_options, submit, terminal
from jobledger.adapters.commands.command import open_ledger
from jobledger.adapters.commands.job_output import JobOutput
from jobledger.adapters.commands.story import warn_stuck
from jobledger.adapters.worker.worker import offer
from jobledger.domain.errors import Refused
from jobledger.domain.event import Fact
from jobledger.domain.job.events import Submitted
from jobledger.domain.job.ids import WHOLE
from jobledger.domain.job.spec import Spec
from jobledger.domain.job.state import SUCCEEDED, Job, Needs, begin
from jobledger.domain.matching import requirements
from jobledger.domain.site.decisions import admit_worker
from jobledger.domain.site.state import LOCAL


@click.command(cls=job_options.JobsCommand)
@job_options.job_options
@click.option("--slots", type=click.IntRange(1), help="CPUs to use. Default: all.")
def run(key: str | None, dry_run: bool, slots: int | None, as_json: bool, **given: Any) -> None:
    """Submit jobs, work on those alone, and show their output.

    It exits as they did, and Ctrl-C cancels them. With --json, their output goes to stderr.
    """
    specs, ledger = job_options.specs_from(**given), open_ledger()
    _check_fit(ledger, specs, slots)
    if dry_run:
        return submit.check(ledger, specs, as_json)
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)
    ids = [job.id for job in submit.store(ledger, specs, key)]
    status = 0
    with _working_on(ledger, ids, slots), waiting.waiter(ledger.port, warn_stuck) as waiter:
        output = JobOutput(all_to_stderr=as_json)
        for id in _runnable(ledger, ids):
            output.show(waiter.follow(id, since=1))
            [job] = ledger.port.jobs([id])
            if as_json:
                data.print_json(JobInfo.of(job))
            status = _conclude(ledger, job, status)
    sys.exit(status)


def _check_fit(ledger: Client, specs: list[Spec], slots: int | None) -> None:
    capacity, user = offer(slots, None, None), ledger.port.access.identity().name
    for spec in specs:
        if lack := capacity.shortfall(Needs(spec.cpus, spec.memory, spec.gpus)):
            raise Refused(
                f"{spec.name or 'the job'} can never run on this machine: {lack}. "
                "Ask for less with --cpus, --memory or --gpus"
            )
    for site in (site for site in ledger.sites() if site.name == LOCAL):
        for owner in {
            user,
            *(spec.owner for spec in specs if spec.owner and "=" not in spec.owner),
        }:
            admit_worker(site, owner)
        for spec in specs:
            job = begin(0, WHOLE, Fact(0, Submitted(spec, user)))
            if spec.sites and LOCAL not in spec.sites:
                continue
            if reason := requirements.exclusion(job, site):
                raise Refused(f"{spec.name or 'the job'} cannot run at site {LOCAL}: {reason}")


@contextmanager
def _working_on(ledger: Client, ids: list[str], slots: int | None) -> Iterator[None]:
    worker = ledger.worker(slots=slots, only=ids, grace=0)
    errors: list[BaseException] = []

    def work() -> None:
        try:
            worker.run()
        except BaseException as error:
            errors.append(error)
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGUSR1)

    def fail(*_: object) -> None:
        raise errors[0]

    signal.signal(signal.SIGUSR1, fail)
    thread = threading.Thread(target=work, name="jobledger-worker")
    try:
        thread.start()
        yield
    except BaseException as error:
        why = "interrupted" if isinstance(error, KeyboardInterrupt) else "ended early"
        ledger.cancel(*ids, reason=f"`jobledger run` was {why}")
        raise
    finally:
        signal.signal(signal.SIGUSR1, signal.SIG_IGN)
        worker.stop()
        thread.join()


def _runnable(ledger: Client, ids: list[str]) -> Iterator[str]:
    for id in ids:
        if ledger.port.jobs([id])[0].array_size:
            yield from (element.id for element in ledger.jobs(array=id))
        else:
            yield id


def _conclude(ledger: Client, job: Job, status: int) -> int:
    """Say how a job ended unless it succeeded, and give the exit status so far."""
    if job.state is SUCCEEDED:
        return status
    if job.cause != "sanity":
        terminal.warn(f"job {job.id} {job.state}{f': {job.message}' if job.message else ''}")
    killer = job.cause == "signal" and ledger.attempt(job.id).outcome.signal
    return status or job.exit_code or (128 + killer if killer else 1)
