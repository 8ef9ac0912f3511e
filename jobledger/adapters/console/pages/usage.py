"""Hours, waits and failures."""

from datetime import timedelta
from typing import Any, get_args

from jobledger.adapters.console.visit import Page, Visit
from jobledger.engine.past.messages import UsageKey

_MOST_ROWS = 200


def _period(visit: Visit) -> dict[str, Any]:
    since = visit.text("since") or str(visit.now.date() - timedelta(30))
    return {"since": since, "until": visit.text("until"), "site": visit.text("site")}


def form(visit: Visit) -> Page:
    return Page("usage", {"keys": get_args(UsageKey), "period": _period(visit)})


def table(visit: Visit) -> Page:
    by = visit.text("by") or "owner"
    usage = visit.ledger.usage((by,), timezone="UTC", **_period(visit), **visit.past)
    rows = usage.rows
    if by not in ("day", "month"):
        rows = sorted(rows, key=lambda row: -(row["allocated_core_hours"] or 0))
    most = max((row["allocated_core_hours"] or 0 for row in rows), default=0)
    values = {"by": by, "rows": rows[:_MOST_ROWS], "count": len(rows), "most": most or 1}
    return Page("usage_table", values | {"gaps": usage.gaps})
