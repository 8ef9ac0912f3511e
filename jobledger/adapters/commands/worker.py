"""`worker`."""

import logging
import os
import sys
from typing import Any

import click

from jobledger.adapters.commands import data, log_lines, terminal, wording
from jobledger.adapters.commands.command import command, installation
from jobledger.domain.errors import JobledgerError
from jobledger.domain.quantities import parse_duration

logger = logging.getLogger("jobledger.worker")


@command()
@click.option("--site", default="local", show_default=True, help="The site to work for.")
@click.option("--slots", type=click.IntRange(1), help="CPUs to offer. Default: all.")
@click.option("--memory", metavar="SIZE", help="Memory to offer. Default: all.")
@click.option("--gpus", type=click.IntRange(0), help="GPUs to offer. Default: all.")
@click.option("--node", metavar="NAME", help="The name of this node. Default: the host's.")
@click.option(
    "--grace", default="20s", show_default=True, help="Time for jobs to end after SIGTERM."
)
@click.option("--until-idle", is_flag=True, help="Stop when there is nothing more to do.")
@click.option("--detach", is_flag=True, help="Go on in the background, and print the process id.")
@click.option(
    "--pilot",
    metavar="WALLTIME",
    help="Inside a scheduler's job with this much time: run the site's jobs on this node.",
)
@click.option("--idle", metavar="DURATION", help="When an idle pilot leaves. Default: 60s.")
@click.option(
    "--read-access", is_flag=True, help="Read JOBLEDGER_DB or the like from stdin, as JSON."
)
@log_lines.log_options(default="text")
def worker(
    grace: str,
    until_idle: bool,
    detach: bool,
    pilot: str | None,
    idle: str | None,
    read_access: bool,
    log_format: str,
    log_level: str,
    as_json: bool,
    **offer: Any,
) -> None:
    """Run jobs, and rescue those of workers that have died.

    On SIGTERM or Ctrl-C it claims no more, lets its jobs finish for the grace time, and then
    stops them; they are retried elsewhere. A second signal stops them at once.
    """
    if idle and not pilot:
        raise click.UsageError("--idle is for a --pilot: another worker takes --until-idle")
    if pilot:
        offer |= {"pilot": parse_duration(pilot), "idle": parse_duration(idle or "60s")}
    if read_access:
        from jobledger.adapters.worker import access

        access.adopt(sys.stdin.buffer.read())
    seconds, place = parse_duration(grace), installation()
    logs_json = log_lines.start(log_format, log_level)
    has_joined = _fork() if detach else None
    with place.open() as ledger:
        working = ledger.worker(grace=seconds, **offer)

    def tell(text: str, **fields: Any) -> None:
        if logs_json:
            logger.info("%s", text, extra={"worker": working.id, **fields})
        elif logger.isEnabledFor(logging.INFO):
            terminal.warn(text)

    def on_join() -> None:
        cpus, memory, gpus = working.capacity.cpus, working.capacity.memory, working.capacity.gpus
        capacity = wording.capacity(cpus, memory, gpus)
        said = f"{working.id} works for site {offer['site']}, with {capacity}."
        tell(said, site=offer["site"], cpus=cpus, memory_bytes=memory, gpus=gpus)
        if has_joined is not None:
            log = os.path.join(place.home, "workers", f"{working.id}.log")
            tell(f"Its log is {log}. Stop it with: kill {os.getpid()}", log=log, pid=os.getpid())
            if as_json:
                data.print_json({"worker": working.id, "pid": os.getpid(), "log": log})
            else:
                print(os.getpid())
            _let_go(log, has_joined)

    try:
        working.run(until_idle, on_join)
    finally:
        if working.id:
            ended = {
                end if end == "succeeded" else f"by {end}": count
                for end, count in working.ended.items()
            }
            tell(f"Attempts ended: {terminal.counted(ended) or 'none'}.", ended=dict(working.ended))
    if as_json:
        data.print_json({"worker": working.id, "ended": dict(working.ended)})


def _fork() -> int:
    """Go on in a child. The parent exits when the child writes to the descriptor, or fails."""
    waiting, has_joined = os.pipe()
    if child := os.fork():
        os.close(has_joined)
        if os.read(waiting, 1):
            sys.exit(0)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if status < 0:
            raise JobledgerError(f"the worker was killed by signal {-status} as it started")
        sys.exit(status)
    os.close(waiting)
    os.setsid()
    return has_joined


def _let_go(log: str, has_joined: int) -> None:
    sys.stdout.flush()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), 1)
    os.dup2(1, 2)
    os.write(has_joined, b"\n")
    os.close(has_joined)
