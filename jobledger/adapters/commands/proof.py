"""`checkpoint` and `verify`."""

import sys

import click

from jobledger.adapters.archive.checkpoints import Report
from jobledger.adapters.client.proving import verify_export
from jobledger.adapters.commands import data, terminal
from jobledger.adapters.commands.command import command, installation
from jobledger.adapters.commands.terminal import plural


@command()
@click.option("--key", metavar="FILE", help="An Ed25519 key in PEM. Default: the home's own.")
def checkpoint(key: str | None, as_json: bool) -> None:
    """Print the log's size and Merkle root, signed, as a line of JSON.

    Keep it where the database's administrators cannot write, and give it to `verify` later.
    """
    with installation().open() as ledger:
        data.print_json(ledger.checkpoint(key))


@command()
@click.option(
    "--checkpoint",
    "checkpoints",
    metavar="FILE",
    multiple=True,
    help="The log must extend every checkpoint in this file.",
)
@click.option(
    "--public-key",
    "public_keys",
    metavar="KEY",
    multiple=True,
    help="Only this key may have signed them: 64 hex digits, or a file.",
)
@click.option("--export", metavar="FILE", help="Check this export, with no database.")
def verify(
    checkpoints: tuple[str, ...], public_keys: tuple[str, ...], export: str | None, as_json: bool
) -> None:
    """Check the log against its hashes and checkpoints, and the files and tables against the log.

    Work may go on meanwhile. The exit status is 1 if anything is damaged.
    """
    place = installation()
    if export is None:
        # A new, empty ledger would pass, and hide that the real one is gone.
        with place.open(set_up=False) as ledger:
            report = ledger.verify(*checkpoints, public_keys=public_keys)
    else:
        report = verify_export(export, checkpoints, public_keys, place.home)
    for key in report.unconfirmed_keys:
        terminal.warn(
            f"warning: nothing but the checkpoint itself vouches for its key, {key}. Whoever could "
            "change that file could have signed it: give the key that you trust with --public-key"
        )
    if as_json:
        data.print_json(report)
    elif report.ok:
        _print_what_is_proved(report, export is not None)
    else:
        _print_damage(report)
    sys.exit(0 if report.ok else 1)


def _print_damage(report: Report) -> None:
    if report.first_bad_record:
        print(f"Damaged. The first bad record is on line {report.first_bad_record}.")
    elif any(f.position == report.first_bad_position and not f.until for f in report.findings):
        position = report.first_bad_position
        print(f"Damaged. The first bad position is {position}." if position else "Damaged.")
    elif report.bad_range:
        print("Damaged, somewhere in positions {} to {}.".format(*report.bad_range))
    for finding in report.findings:
        print(terminal.printable(f"  {finding.check}: {finding}"))


def _print_what_is_proved(report: Report, is_export: bool) -> None:
    events, signed = report.events, report.checkpointed
    print(f"No damage found in {plural(events, 'event')} and {plural(report.files, 'file')}.")
    terminal.pairs({"ledger": report.ledger, "root": report.root})
    if signed:
        print(f"{_span(1, signed)}: unchanged since the checkpoint.")
    checked = events if is_export else max(report.hashed, signed)
    if checked > signed:
        against = "the export's own root" if is_export else "the stored hashes"
        print(
            f"{_span(signed + 1, checked)}: in agreement with {against}, which a forger could "
            "have rewritten. Only a checkpoint proves more."
        )
    if events > checked:
        print(f"{_span(checked + 1, events)}: not hashed before, so a change could not be seen.")
    if not is_export:
        print("The log folds to the tables. Events cut off after the last hash leave no trace.")


def _span(first: int, last: int) -> str:
    return f"Position {first}" if first == last else f"Positions {first} to {last}"
