"""`usage`."""

import sys
from collections import defaultdict
from datetime import date
from typing import Any

import click

from jobledger.adapters.client.usage import GapInfo
from jobledger.adapters.commands import catching_up, charts, data, selection, terminal
from jobledger.adapters.commands.command import command, open_ledger
from jobledger.domain.quantities import format_duration
from jobledger.engine.past.messages import Figures

_Row = dict[str, Any]
_HOURS = "allocated_core_hours"
_BAR, _TREND, _MOST_GAPS = 10, 12, 10


@command()
@click.option(
    "--by",
    multiple=True,
    default=["owner"],
    metavar="KEY[,KEY]",
    help="owner (the default), group, account, project, queue, site, cause, day or month.",
)
@click.option("--since", metavar="TIME", help="The start of the period.")
@click.option("--until", metavar="TIME", help="The end of the period.")
@click.option("--timezone", metavar="ZONE", help="For days, months and times. Default: local.")
@click.option("--wide", is_flag=True, help="Also show requested against used, and every cause.")
@click.option("--gaps", is_flag=True, help="List the gaps in imported history instead.")
@selection.attribute_options
@selection.past_options
@data.csv_option
def usage(
    by: tuple[str, ...],
    timezone: str | None,
    wide: bool,
    gaps: bool,
    as_json: bool,
    as_csv: bool,
    **given: Any,
) -> None:
    """Sum up hours, waits and failures.

    Allocated hours are cores times run time, and consumed hours are CPU time. Every attempt counts,
    for the part of it that lies in the period.
    """
    ledger, filters = open_ledger(), selection.filters(given)
    keys = list(dict.fromkeys(selection.parts_of(by)))
    catching_up.catch_up(ledger)
    report = ledger.usage(keys, timezone=timezone, **filters)
    if gaps:
        return _list_gaps(report.gaps, as_json, as_csv)
    if not data.print_rows(report.rows, [*keys, *Figures.__struct_fields__], as_json, as_csv):
        trends = None
        if sys.stdout.isatty() and report.rows and not {"day", "month"} & set(keys):
            trends = _trends(keys, ledger.usage([*keys, "day"], timezone=timezone, **filters).rows)
        _table(keys, report.rows, wide, trends)
    for gap in report.gaps[:_MOST_GAPS]:
        since, until = terminal.cell(gap.since), terminal.cell(gap.until)
        terminal.warn(
            f"warning: site {gap.site} has a gap, with no records from {since} to {until}"
        )
    if len(report.gaps) > _MOST_GAPS:
        terminal.warn(f"warning: there are {len(report.gaps):,} gaps in all: see --gaps")


def _list_gaps(gaps: list[GapInfo], as_json: bool, as_csv: bool) -> None:
    if not data.print_rows(gaps, GapInfo.__struct_fields__, as_json, as_csv):
        terminal.table(GapInfo.__struct_fields__, [(g.site, g.since, g.until) for g in gaps])


def _group(keys: list[str], row: _Row) -> tuple[str | None, ...]:
    return tuple(row[key] for key in keys)


def _trends(keys: list[str], daily: list[_Row]) -> dict[tuple[str | None, ...], str]:
    """Each group's allocated hours, over the same days for all."""
    hours: dict[tuple[str | None, ...], dict[int, float]] = defaultdict(dict)
    for row in daily:
        hours[_group(keys, row)][date.fromisoformat(row["day"]).toordinal()] = row[_HOURS] or 0
    days = [day for each in hours.values() for day in each]
    span = range(min(days, default=0), max(days, default=0) + 1)
    return {
        group: charts.sparkline([each.get(day, 0) for day in span], _TREND)
        for group, each in hours.items()
    }


def _table(
    keys: list[str], rows: list[_Row], wide: bool, trends: dict[tuple[str | None, ...], str] | None
) -> None:
    if not rows:
        return terminal.warn("No jobs match.")
    if not {"day", "month"} & set(keys):
        rows = sorted(rows, key=lambda row: -(row[_HOURS] or 0))
    most, lines = max(row[_HOURS] or 0 for row in rows), []
    for row in rows:
        line = {key: row[key] for key in keys}
        line |= {"jobs": f"{row['jobs']:,}", "core h": _hours(row[_HOURS])}
        if sys.stdout.isatty():
            line["share"] = charts.bar(row[_HOURS] or 0, most, _BAR)
        if trends:
            line["trend"] = trends.get(_group(keys, row))
        lines.append(line | _details(row, wide))
    terminal.table(list(lines[0]), [list(line.values()) for line in lines])


def _details(row: _Row, wide: bool) -> _Row:
    found = {
        "cpu h": _hours(row["consumed_cpu_hours"]),
        "gpu h": _hours(row["gpu_hours"]),
        "cpu use": _percent(row["cpu_efficiency"]),
    }
    if wide:
        found |= {
            "time use": _percent(row["walltime_used"]),
            "mem use": _percent(row["memory_used"]),
        }
    for name in ("p50", "p90", "p99") if wide else ("p50",):
        wait = row[f"wait_{name}_seconds"]
        found[f"wait {name}"] = None if wait is None else format_duration(wait)
    causes = dict(list(row["causes"].items())[: None if wide else 1])
    return found | {"failed": _percent(row["failure_rate"]), "causes": terminal.counted(causes)}


def _hours(hours: float | None) -> str | None:
    if hours is None:
        return None
    return "<0.01" if 0 < hours < 0.005 else f"{hours:,.{2 if 0 < hours < 100 else 0}f}"


def _percent(share: float | None) -> str | None:
    return None if share is None else f"{share:.0%}"
