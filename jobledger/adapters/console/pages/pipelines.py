"""Pipelines, their graphs and their models."""

from jobledger.adapters.commands import graphs
from jobledger.adapters.console import charts
from jobledger.adapters.console.visit import Page, Visit

#: Of a larger graph, the page lists the steps that run or went wrong, and draws none.
_MOST_DRAWN = 600


def listing(visit: Visit) -> Page:
    runs, models = visit.ledger.pipelines(**visit.past), visit.ledger.models(**visit.past)
    return Page("pipelines", {"runs": runs[::-1], "models": models})


def pipeline(visit: Visit) -> Page:
    run = visit.ledger.pipeline(visit.names["id"])
    it, steps = run.show(**visit.past), run.steps(**visit.past)
    if len(steps) <= _MOST_DRAWN:
        return Page(
            "pipeline", {"it": it, "steps": graphs.ordered(steps), "graph": charts.graph(steps)}
        )
    notable = [step for step in steps if step.state in ("running", "failed", "cancelled")]
    return Page("pipeline", {"it": it, "steps": notable[:_MOST_DRAWN], "graph": None})
