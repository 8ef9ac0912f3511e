"""The options that choose jobs, and those that choose a time in the past."""

from collections.abc import Iterable
from typing import Any, cast

import click

from jobledger.adapters.client.filters import Filters
from jobledger.adapters.commands.command import options

_LISTS = ("state", "cause")

attribute_options = options(
    click.option("--state", multiple=True, help="A state, or several with commas."),
    click.option("--owner", multiple=True, help="The jobs' owner."),
    click.option("--group", multiple=True, help="The owner's group."),
    click.option("--account", multiple=True, help="The account charged."),
    click.option("--project", multiple=True, help="The project."),
    click.option("--queue", multiple=True, help="The queue asked for."),
    click.option("--site", multiple=True, help="The site asked for, or last run at."),
    click.option("--name", multiple=True, help="The name; * stands for any text."),
    click.option("--label", multiple=True, metavar="KEY[=VALUE]", help="A label."),
    click.option("--cause", multiple=True, help="A cause of failure, or several with commas."),
    click.option("--array", metavar="ID", help="The elements of this array."),
)

filter_options = options(
    attribute_options,
    click.option("--since", metavar="TIME", help="Submitted then or later."),
    click.option("--until", metavar="TIME", help="Submitted before then."),
)

past_options = options(
    click.option("--as-of", metavar="TIME", help="What had happened by then."),
    click.option("--known-at", metavar="TIME", help="What the ledger had recorded by then."),
    click.option("--position", type=click.IntRange(0), help="The log up to this position."),
)


def parts_of(values: Iterable[str]) -> list[str]:
    """The values of an option that may be repeated, or given several with commas."""
    return [part.strip() for value in values for part in value.split(",")]


def filters(given: dict[str, Any]) -> Filters:
    """The values of `filter_options`, as the Python API takes them."""
    found = {name: value for name, value in given.items() if value not in (None, ())}
    for name in found.keys() & _LISTS:
        found[name] = parts_of(found[name])
    if labels := found.pop("label", None):
        parts = (label.partition("=") for label in labels)
        found["labels"] = {key: value if equals else None for key, equals, value in parts}
    return cast(Filters, found)
