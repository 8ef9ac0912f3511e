"""`model`."""

from hashlib import sha256
from typing import Any

import click

from jobledger.adapters.client.pipeline_views import ModelInfo
from jobledger.adapters.commands import data, selection, terminal, wording
from jobledger.adapters.commands.command import Group, open_ledger, options

_version = options(click.argument("group"), click.argument("version", type=click.IntRange(1)))
_reason_option = click.option("--reason", help="Recorded with the decision.")


@click.group(cls=Group)
def model() -> None:
    """See and approve the models that pipelines have registered."""


@model.command("list")
@click.argument("group", required=False)
@selection.past_options
@data.csv_option
def list_models(group: str | None, as_json: bool, as_csv: bool, **past: Any) -> None:
    """List the versions of one group, or of all."""
    _list(open_ledger().models(group, **past), as_json, as_csv)


@model.command()
@_version
@selection.past_options
def show(group: str, version: int, as_json: bool, **past: Any) -> None:
    """Show a model, with the steps, jobs and data that it came from."""
    lineage = open_ledger().lineage(group, version, **past)
    if as_json:
        return data.print_json(lineage)
    it = lineage.model
    terminal.pairs(
        {
            "model": f"{it.group}, version {it.version}",
            "approval": f"{it.approval}, by {it.decided_by} at {terminal.cell(it.decided_at)}",
            "reason": it.reason,
            "registered": it.registered_at,
            "pipeline": f"{it.pipeline}, of {it.owner}",
            "parameters": wording.brief(lineage.parameters),
        }
    )
    for source in lineage.sources:
        step = source.step
        job = f", job {step.job}" if step.job else ""
        cached = f", from the cache of pipeline {step.cached_from}" if step.cached_from else ""
        outcome = "" if step.outcome is None else f": {str(step.outcome).lower()}"
        terminal.say(f"\n{step.name} ({step.type}{job}{cached}){outcome}")
        lines = [f"{name} = {wording.brief(value)}" for name, value in source.values.items()]
        for verb, digests in (("read", step.inputs), ("wrote", step.outputs)):
            lines += [f"{verb} {at} ({_contents(digest)})" for at, digest in digests.items() if at]
        for line in lines:
            print(f"    {terminal.printable(line)}")


def _contents(digest: str) -> str:
    if digest == sha256().hexdigest():
        return "empty or absent"
    return f"SHA-256 {digest[:12]}" if digest else "no digest"


@model.command()
@_version
@_reason_option
def approve(group: str, version: int, reason: str | None, as_json: bool) -> None:
    """Approve a version. Who did it, and when, is recorded."""
    _list([open_ledger().review_model(group, version, "Approved", reason=reason)], as_json)


@model.command()
@_version
@_reason_option
def reject(group: str, version: int, reason: str | None, as_json: bool) -> None:
    """Reject a version."""
    _list([open_ledger().review_model(group, version, "Rejected", reason=reason)], as_json)


def _list(models: list[ModelInfo], as_json: bool, as_csv: bool = False) -> None:
    if not data.print_rows(models, ModelInfo.__struct_fields__, as_json, as_csv):
        terminal.table(
            ("group", "version", "approval", "by", "at", "pipeline", "reason"),
            [
                (m.group, m.version, m.approval, m.decided_by, m.decided_at, m.pipeline, m.reason)
                for m in models
            ],
        )
