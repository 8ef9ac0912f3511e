"""`wait`, `logs` and `outputs`: what jobs came to."""

import os
import sys
from typing import Any

import click

from jobledger.adapters.client import waiting
from jobledger.adapters.client.views import JobInfo
from jobledger.adapters.commands import data, logical_files, selection, terminal
from jobledger.adapters.commands.command import command, open_ledger
from jobledger.adapters.commands.job_output import JobOutput
from jobledger.adapters.commands.story import warn_stuck
from jobledger.domain.errors import Refused
from jobledger.domain.job.events import File
from jobledger.domain.job.state import SUCCEEDED
from jobledger.domain.quantities import format_size, parse_duration
from jobledger.engine.messages import Stream

_STREAMS: tuple[Stream, ...] = ("stdout", "stderr")
_attempt_option = click.option("--attempt", type=click.IntRange(1), help="Default: the latest.")


@command()
@click.argument("jobs", nargs=-1)
@selection.filter_options
@click.option("--timeout", metavar="DURATION", help="Give up after this long, such as 10m.")
def wait(jobs: tuple[str, ...], timeout: str | None, as_json: bool, **given: Any) -> None:
    """Wait until jobs have ended. The exit status is 0 if they all succeeded.

    With no ids and no filter, it waits for every job that has not ended yet.
    """
    seconds = None if timeout is None else parse_duration(timeout)
    filters = selection.filters(given)
    if jobs and filters:
        raise click.UsageError("choose jobs by id or by filter, not both")
    ledger = open_ledger()
    if not (ids := list(map(ledger.resolve, jobs))):
        unfinished = ("held", "waiting", "matched", "running", "stalled")
        ids = [
            job.id for job in ledger.jobs(**(filters or {"state": unfinished})) if not job.observed
        ]
    try:
        with waiting.waiter(ledger.port, warn_stuck) as waiter:
            ended = waiter.wait(ids, seconds)
    except TimeoutError as error:
        raise Refused(str(error)) from None
    for job in ended:
        if as_json:
            data.print_json(JobInfo.of(job))
        else:
            note = f" ({terminal.printable(job.message)})" if job.message else ""
            print(f"{job.id} {terminal.coloured(job.state)}{note}")
    sys.exit(int(any(job.state is not SUCCEEDED for job in ended)))


@command()
@click.argument("job")
@_attempt_option
@click.option("--follow", "-f", is_flag=True, help="Go on until the job ends.")
@click.option("--stdout", "only", flag_value="stdout", help="Show only its stdout.")
@click.option("--stderr", "only", flag_value="stderr", help="Show only its stderr, on stdout.")
def logs(job: str, attempt: int | None, follow: bool, only: Stream | None, as_json: bool) -> None:
    """Show what a job printed: its stdout on stdout, and its stderr on stderr."""
    ledger = open_ledger()
    id = ledger.resolve(job)
    output = JobOutput(only=only or None)
    if follow and not ledger.job(id).array_size:
        with waiting.waiter(ledger.port, warn_stuck) as waiter:
            if not as_json:
                return output.show(waiter.follow(id, attempt, until=attempt))
            waiter.wait([id])
    chosen = ledger.attempt(id, attempt)
    for file in chosen.outcome.files:
        if file.role in _STREAMS and file.note:
            terminal.warn(f"warning: its {file.role}: {terminal.printable(file.note)}")
    if as_json:
        texts = {s: b"".join(waiting.read(ledger.port, id, chosen, s)) for s in _STREAMS}
        decoded = {stream: text.decode(errors="replace") for stream, text in texts.items()}
        return data.print_json({"id": id, "attempt": chosen.number} | decoded)
    output.show((s, piece) for s in _STREAMS for piece in waiting.read(ledger.port, id, chosen, s))


@command()
@click.argument("job")
@click.argument("names", nargs=-1)
@_attempt_option
@click.option("--to", type=click.Path(file_okay=False), help="Write the files in this directory.")
@click.option("--force", is_flag=True, help="With --to, replace files that are there.")
@click.option("--inputs", is_flag=True, help="List the LFNs that it was given instead.")
@data.csv_option
def outputs(
    job: str,
    names: tuple[str, ...],
    attempt: int | None,
    to: str | None,
    force: bool,
    inputs: bool,
    as_json: bool,
    as_csv: bool,
) -> None:
    """List a job's output files, print those that are named, or write them out with --to."""
    if inputs and (names or to is not None):
        raise click.UsageError("--inputs only lists: the files are in the site's storage")
    ledger = open_ledger()
    job = ledger.resolve(job)
    roles = ("input",) if inputs else ("output", "result", "data")
    chosen = ledger.attempt(job, attempt)
    if names or to is not None:
        chosen.require_output(job)
    files = [file for file in chosen.outcome.files if file.role in roles]
    kept = {file.name: file.digest for file in files if file.digest}
    stored = {file.name: file.url for file in files if file.url}
    for name in set(names) - kept.keys():
        if name in stored:
            raise Refused(f"{name} is not in the ledger but in storage, at {stored[name]}")
        raise Refused(f"job {job} left no output {name!r}; it left {', '.join(kept) or 'none'}")
    if to is not None:
        paths = {name: _target(to, name, force) for name in names or kept}
        for name, path in paths.items():
            os.makedirs(os.path.dirname(path), exist_ok=True)
            with open(path, "wb") as file:
                file.writelines(ledger.port.read_file(kept[name], 0, job))
        if stored and not names:
            terminal.warn("Output data is not written here: it stays in storage, at its URL.")
    elif names and not (as_json or as_csv):
        pieces = (piece for name in names for piece in ledger.port.read_file(kept[name], 0, job))
        return JobOutput().show(("stdout", piece) for piece in pieces)
    files = [file for file in files if not names or file.name in names]
    if as_json:
        for each in files:
            data.print_json({name: getattr(each, name) for name in File.__struct_fields__})
    elif not data.print_rows(files, File.__struct_fields__, False, as_csv):
        if files:
            _list(files)
        elif inputs:
            terminal.warn(f"No LFN is recorded as staged in for job {job}.")
        else:
            terminal.warn(
                f"No output file is recorded for job {job}. "
                f"For what it printed: jobledger logs {job}"
            )


def _list(files: list[File]) -> None:
    own = [file for file in files if file.role not in logical_files.ROLES]
    if own:
        rows = [(f.name, f.size if f.size is None else format_size(f.size), f.note) for f in own]
        terminal.table(("name", "size", "note"), rows)
    logical_files.show(files, after_gap=bool(own))


def _target(directory: str, name: str, force: bool) -> str:
    root = os.path.realpath(directory)
    path = os.path.realpath(os.path.join(root, name))
    if os.path.commonpath([root, path]) != root:
        raise Refused(f"the output {name!r} would be written outside {directory}")
    if os.path.lexists(path) and not force:
        raise Refused(f"{path} exists: add --force to replace it, or choose another directory")
    return path
