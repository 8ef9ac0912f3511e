"""`show`, `history` and `why`: one job's story."""

from typing import Any

import click

from jobledger.adapters.client.views import AttemptInfo, EventInfo, JobDetail
from jobledger.adapters.commands import data, logical_files, selection, terminal, wording
from jobledger.adapters.commands.command import command, open_ledger
from jobledger.domain.job.events import NO_RESULT
from jobledger.domain.quantities import format_duration, format_size
from jobledger.engine.messages import Explanation


@command()
@click.argument("job")
@selection.past_options
def show(job: str, as_json: bool, **past: Any) -> None:
    """Show a job's state, its spec and each of its attempts."""
    ledger = open_ledger()
    id = ledger.resolve(job)
    detail = ledger.port.detail(id, ledger.cut(**past))
    info = JobDetail.whole(detail)
    if as_json:
        return data.print_json(info)
    terminal.pairs(
        {
            "id": info.id,
            "state": info.state,
            "elements": detail.counts and terminal.counted(detail.counts),
            "cause": info.cause,
            "message": info.message,
            "result": None if info.result == NO_RESULT else bytes(info.result).decode(),
            "owner": f"{info.owner} ({info.group})" if info.owner and info.group else info.owner,
            **(wording.spec_lines(detail.spec) if detail.spec else wording.observed_lines(info)),
            "from": detail.context and f"{detail.context.host}:{detail.context.directory}",
            "submitted": info.submitted_at,
            "started": info.started_at,
            "ended": info.ended_at,
        }
    )
    if info.attempts:
        print()
        where = "nodes" if info.observed else "worker"
        header = ("attempt", "state", "site", where, "started", "ran", "cpu", "memory", "detail")
        terminal.table(header, map(_attempt_row, info.attempts))
        logical_files.show(detail.attempts[-1].outcome.files)


def _attempt_row(attempt: AttemptInfo) -> tuple[object, ...]:
    started, ended = attempt.started_at, attempt.ended_at
    ran = ended - started if started and ended else None
    return (
        attempt.number,
        attempt.state,
        attempt.site,
        attempt.worker or attempt.nodes,
        attempt.started_at,
        None if ran is None else format_duration(ran.total_seconds()),
        None if attempt.cpu_seconds is None else format_duration(attempt.cpu_seconds),
        attempt.peak_memory_bytes and format_size(attempt.peak_memory_bytes),
        f"{attempt.cause}: {attempt.message}" if attempt.cause else attempt.message,
    )


@command()
@click.argument("job")
@selection.past_options
@data.csv_option
def history(job: str, as_json: bool, as_csv: bool, **past: Any) -> None:
    """Show every event of a job: what happened, when, and who did it."""
    events = open_ledger().history(job, **past)
    if not data.print_rows(events, EventInfo.__struct_fields__, as_json, as_csv):
        terminal.table(
            ("position", "occurred", "event", "attempt", "actor", "detail"),
            [
                (e.position, terminal.cell(e.occurred_at, precise=True), e.type, e.attempt, e.actor,
                 wording.event_detail(e))
                for e in events
            ],
        )  # fmt: skip


@command()
@click.argument("job")
@selection.past_options
def why(job: str, as_json: bool, **past: Any) -> None:
    """Say why a job waits, or why it failed."""
    explanation = open_ledger().why(job, **past)
    if as_json:
        return data.print_json(explanation)
    verb = explanation.state.as_said.split()[0]
    if any(each is not None for each in past.values()):
        print("As things stood then:")
    print(f"Job {explanation.id} {verb} {terminal.coloured(explanation.state)}.")
    for reason in explanation.reasons:
        lines = reason.message.replace("\n", "\n    ")
        terminal.say(
            f"  {reason.code}:\n    {lines}"
            if "stderr" in reason.code
            else f"  {reason.code}: {lines}"
        )


def warn_stuck(explanation: Explanation) -> None:
    for reason in explanation.reasons:
        terminal.warn(f"job {explanation.id}: {reason.message}")
