"""`clean`."""

import click

from jobledger.adapters.client.times import to_datetime
from jobledger.adapters.commands import data, policy, terminal
from jobledger.adapters.commands.command import command, open_ledger
from jobledger.domain.quantities import format_duration, format_size
from jobledger.engine.retention.port import Cleaned


@command()
@click.argument("settings", nargs=-1, metavar="[NAME=DURATION]...")
@click.option("--dry-run", "-n", is_flag=True, help="Only say what would go, and how much.")
def clean(settings: tuple[str, ...], dry_run: bool, as_json: bool) -> None:
    """Remove the output and sandboxes that the policy no longer keeps.

    Everything is kept until keep_output, keep_sandboxes or keep_rerun_sandboxes is set. Workers
    then clean every hour. A dry run can try settings before they are made.

    \b
    jobledger clean --dry-run keep_output=90d keep_sandboxes=30d
    jobledger policy set keep_output=90d keep_sandboxes=30d --reason 'the disk is filling'
    jobledger clean
    """
    supposing = {name: policy.how_long(text) for name, text in map(policy.split, settings)}
    cleaned = open_ledger().port.retention.clean(dry_run, supposing)
    if as_json:
        return data.print_json(cleaned)
    _show_terms(cleaned)
    print()
    _show_amounts(cleaned)


def _show_terms(cleaned: Cleaned) -> None:
    if not cleaned.terms:
        return print("No retention policy is set, so everything is kept.")
    terminal.table(
        ("setting", "keep", "set by", "set at", "reason"),
        [
            (term.setting, format_duration(term.keep))
            + (
                (term.set_by, to_datetime(term.set_at), term.reason)
                if term.set_by
                else (None, None, "supposed")
            )
            for term in cleaned.terms
        ],
    )


def _show_amounts(it: Cleaned) -> None:
    removed, freed = ("Would remove", "Would free") if it.dry_run else ("Removed", "Freed")
    for what, noun, tally in (
        ("output", "job", it.job_output),
        ("sandboxes", "job", it.job_sandboxes),
        ("sandboxes", "experiment", it.experiment_sandboxes),
        ("sandboxes", "pipeline", it.pipeline_sandboxes),
    ):
        if tally.count:
            ids = ", ".join(tally.first) + ", …" * (tally.count > len(tally.first))
            print(f"{removed} the {what} of {terminal.plural(tally.count, noun)}: {ids}")
    if it.terms:
        print(f"{freed} {_amount(it.freed_bytes, it.freed_files)}.")
    if it.pending_files:
        print(f"Stored too lately to be freed yet: {_amount(it.pending_bytes, it.pending_files)}.")
    print(f"Still needed: {_amount(it.kept_bytes, it.kept_files)}.")


def _amount(size: int, files: int) -> str:
    return f"{format_size(size)} in {terminal.plural(files, 'file')}"
