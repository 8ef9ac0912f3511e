"""`pipeline`."""

import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

import click
from msgspec import json

from jobledger.adapters.client.client import Client
from jobledger.adapters.client.pipeline_run import PipelineRun
from jobledger.adapters.client.pipeline_views import PipelineInfo
from jobledger.adapters.commands import (
    data,
    graphs,
    pipeline_view,
    selection,
    terminal,
    working_here,
)
from jobledger.adapters.commands.command import (
    Group,
    interrupt_on_termination,
    open_ledger,
)
from jobledger.domain.errors import BadInput
from jobledger.domain.pipeline.definition import Definition
from jobledger.domain.site.state import LOCAL

#: Seconds between lines of progress, and before a wait is worth explaining.
_PAUSE = 3.0

_wait_options = working_here.wait_options("steps")
_reason_option = click.option("--reason", help="Recorded with the change.")


def _pair_option(*names: str, metavar: str, help: str) -> Callable[[Any], Any]:
    def read(_: click.Context, __: click.Parameter, texts: Sequence[str]) -> dict[str, str]:
        for text in texts:
            if "=" not in text:
                raise click.BadParameter(f"write {text!r} as {metavar}")
        return dict(text.split("=", 1) for text in texts)

    return click.option(*names, multiple=True, metavar=metavar, callback=read, help=help)


def _read(file: str) -> Definition:
    from jobledger.adapters.formats.reading import read_pipeline

    reading = read_pipeline(file)
    for warning in reading.warnings:
        terminal.warn(f"warning: {warning}")
    assert reading.pipeline is not None
    return reading.pipeline


@click.group(cls=Group)
def pipeline() -> None:
    """Run steps that depend on each other, and refer to each other's results."""


@pipeline.command()
@click.argument("file", type=click.Path(readable=False))
@_pair_option("-p", "--parameter", "parameters", metavar="NAME=VALUE", help="A parameter's value.")
@click.option("--site", help="Where its steps run, unless they name a site.")
@_pair_option("--map", "maps", metavar="s3://PREFIX=DIR", help="A directory in place of S3.")
@_pair_option("--image", "images", metavar="OLD=NEW", help="Another image; OLD may be *.")
@click.option("--on-host", is_flag=True, help="Use the host's programs in place of every image.")
@_pair_option("--instance", "instances", metavar="OLD=NEW", help="Another type, or `local`.")
@click.option("--max-cpus", type=click.IntRange(1), help="The most that an instance counts as.")
@click.option("--max-memory", metavar="SIZE", help="The same, for memory.")
@click.option("--max-gpus", type=click.IntRange(0), help="The same, for GPUs.")
@click.option("--max-walltime", metavar="DURATION", help="The same, for a step's run time.")
@click.option("--key", help="Makes a repeat harmless: the same key gives the same run.")
@_wait_options
def start(
    file: str,
    parameters: dict[str, str],
    key: str | None,
    wait: bool,
    slots: int | None,
    as_json: bool,
    **where: Any,
) -> None:
    """Start a pipeline from our own file, or from SageMaker's, Pegasus's or WfFormat.

    It prints the id. With --wait it works on that pipeline alone, and exits with 1 unless it
    succeeded. Ctrl-C then stops the pipeline, which can be retried.
    """
    working_here.check_slots(wait, slots)
    definition, ledger = _read(file), open_ledger()
    if wait:
        where = _within_this_machine(ledger, slots, where)
    try:
        run = ledger.start_pipeline(definition, parameters, key=key, **where)
    except BadInput as error:
        raise BadInput(f"{file}: {error}") from None
    _go_on(ledger, run, wait, slots, as_json)


def _within_this_machine(
    ledger: Client, slots: int | None, where: dict[str, Any]
) -> dict[str, Any]:
    """An instance type says what suffices in the cloud, and would wait for ever on a laptop."""
    from jobledger.adapters.worker.worker import offer

    name = where["site"] or ledger.policy().default_site or LOCAL
    if any(site.name == name and site.executor != "local" for site in ledger.sites()):
        return where
    has = offer(slots, None, None)
    most = {"max_cpus": has.cpus, "max_memory": f"{has.memory}b", "max_gpus": has.gpus}
    return where | {name: amount for name, amount in most.items() if where[name] is None}


@pipeline.command()
@click.argument("id")
@click.option("--from", "start", metavar="STEP", help="Run this again too, and all that follow.")
@_wait_options
@_reason_option
def retry(
    id: str, start: str | None, wait: bool, slots: int | None, reason: str | None, as_json: bool
) -> None:
    """Go on from the steps that failed or were stopped. Those that succeeded stand.

    With --wait, it also takes up a pipeline whose `--wait` was killed.
    """
    working_here.check_slots(wait, slots)
    ledger = open_ledger()
    run = ledger.pipeline(id)
    if not (wait and start is None and run.show().state == "running"):
        run.retry(start=start, reason=reason)
    _go_on(ledger, run, wait, slots, as_json)


def _go_on(ledger: Client, run: PipelineRun, wait: bool, slots: int | None, as_json: bool) -> None:
    if not wait:
        pipeline_view.show(run, True) if as_json else print(run.id)
        for reason in run.show().reasons:
            if reason.code in ("no-worker", "no-site", "too-big", "never"):
                terminal.warn(f"warning: {reason.message}")
        return
    interrupt_on_termination()
    terminal.warn(f"Working on pipeline {run.id}.")
    end = run.work(slots=slots, on_progress=_Progress().update)
    steps = pipeline_view.show(run, as_json)
    if end.state != "succeeded":
        sys.stdout.flush()
        for step in [each for each in steps if each.state == "failed" and each.job][:1]:
            working_here.show_last_words(ledger, str(step.job), f"{step.name}: ")
        sys.exit(1)


class _Progress:
    def __init__(self) -> None:
        self._said: set[str] = set()
        self._counts: dict[str, int] = {}
        self._moved_at = self._told_at = time.monotonic()

    def update(self, it: PipelineInfo) -> None:
        now = time.monotonic()
        if it.counts != self._counts and now - self._told_at >= _PAUSE / 3:
            self._counts, self._moved_at, self._told_at = it.counts, now, now
            terminal.warn(f"steps: {terminal.counted(it.counts)}")
        for reason in it.reasons if now - self._moved_at > _PAUSE else ():
            if reason.code not in (*self._said, "busy", "queued", "reserved", "matched"):
                self._said.add(reason.code)
                terminal.warn(reason.message)


@pipeline.command()
@click.argument("id")
@_reason_option
def stop(id: str, reason: str | None, as_json: bool) -> None:
    """Cancel the steps that run, and begin no more. A retry goes on from there."""
    run = open_ledger().pipeline(id)
    now = run.stop(reason=reason)
    pipeline_view.show(run, True) if as_json else print(f"Pipeline {run.id} is {now.state}.")


@pipeline.command("list")
@selection.past_options
@data.csv_option
def list_pipelines(as_json: bool, as_csv: bool, **past: Any) -> None:
    """List every run."""
    runs = open_ledger().pipelines(**past)
    if not data.print_rows(runs, PipelineInfo.__struct_fields__, as_json, as_csv):
        terminal.table(
            ("id", "name", "state", "owner", "started", "steps"),
            [
                (r.id, r.name, r.state, r.owner, r.started_at, terminal.counted(r.counts))
                for r in runs
            ],
        )


@pipeline.command()
@click.argument("id")
@click.option("--format", "form", type=click.Choice(["mermaid", "dot"]), help="Write the graph.")
@click.option("--all", "is_whole", is_flag=True, help="Show every step of a large graph.")
@selection.past_options
def show(id: str, form: str | None, is_whole: bool, as_json: bool, **past: Any) -> None:
    """Draw a pipeline's graph, with the state of each step."""
    run = open_ledger().pipeline(id)
    if form is None:
        pipeline_view.show(run, as_json, is_whole, **past)
    else:
        print("\n".join((graphs.dot if form == "dot" else graphs.mermaid)(run.steps(**past))))


@pipeline.command()
@click.argument("file", type=click.Path(readable=False))
@click.option("--role", metavar="ARN", help="The role that plain steps run under.")
@click.option("--instance-type", metavar="TYPE", help="What plain steps run on.")
@click.option("--output-uri", metavar="s3://…", help="Where plain steps' files go.")
def export(
    file: str, role: str | None, instance_type: str | None, output_uri: str | None, as_json: bool
) -> None:
    """Print a pipeline's file as a SageMaker definition."""
    from jobledger.adapters.formats.pipelines.exporting import to_sagemaker

    definition = to_sagemaker(_read(file), role, instance_type, output_uri)
    print(json.format(json.encode(definition), indent=0 if as_json else 2).decode())
