"""Templates, and how values look in them. Every value is escaped."""

from datetime import datetime, timedelta
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from jobledger.adapters.client.times import to_datetime
from jobledger.adapters.commands import terminal, wording
from jobledger.adapters.console import charts
from jobledger.adapters.console.visit import ROOT, stamp
from jobledger.domain.quantities import format_duration, format_size

_NONE = "\N{EN DASH}"


def _time(value: datetime | int | None) -> str:
    if value is None:
        return _NONE
    return f"{to_datetime(value) if isinstance(value, int) else value:%Y-%m-%d %H:%M:%S}"


def _span(value: timedelta | float | None) -> str:
    if value is None:
        return _NONE
    return format_duration(max(value.total_seconds() if isinstance(value, timedelta) else value, 0))


def _figure(value: Any) -> str:
    if value is None or value == "":
        return _NONE
    if type(value) is float:
        return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"
    return f"{value:,}" if type(value) is int else terminal.printable(wording.brief(value))


templates = Environment(
    loader=PackageLoader("jobledger.adapters.console"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
templates.filters |= {
    "time": _time,
    "stamp": stamp,
    "span": _span,
    "figure": _figure,
    "short": charts.short,
    "size": lambda value: _NONE if value is None else format_size(value),
    "percent": lambda value: _NONE if value is None else f"{value:.0%}",
}
templates.globals |= {"root": ROOT, "charts": charts}
