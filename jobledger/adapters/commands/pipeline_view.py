"""A run of a pipeline, as `pipeline show` lays it out."""

from typing import Any

from msgspec import structs

from jobledger.adapters.client.pipeline_run import PipelineRun
from jobledger.adapters.client.pipeline_views import StepInfo
from jobledger.adapters.commands import data, graphs, terminal, wording
from jobledger.domain.quantities import format_duration

#: A larger graph shows only the steps that run or went wrong.
_MOST_SHOWN = 60


def show(run: PipelineRun, as_json: bool, is_whole: bool = False, **past: Any) -> list[StepInfo]:
    it, steps = run.show(**past), run.steps(**past)
    if as_json:
        data.print_json(structs.asdict(it) | {"steps": steps})
        return steps
    terminal.pairs(
        {
            "pipeline": f"{it.id} ({it.name})",
            "state": it.state,
            "reason": it.reason,
            "owner": it.owner,
            "site": it.site,
            "parameters": wording.brief(it.parameters),
            "started": it.started_at,
            "ended": it.ended_at,
            "steps": terminal.counted(it.counts),
            "waits": "; ".join(reason.message for reason in it.reasons),
        }
    )
    shown = graphs.ordered(steps)
    marks = graphs.lanes(shown)
    rows = list(zip(marks, shown, strict=True))
    if len(rows) > _MOST_SHOWN and not is_whole:
        notable = [s for s in shown if s.state in ("running", "failed", "cancelled")][:_MOST_SHOWN]
        rows = [("", step) for step in notable]
        terminal.warn(
            f"Only steps that run or went wrong are shown: --all shows all {len(steps):,}."
        )
    if rows:
        print()
        terminal.table(
            ("graph", "step", "type", "state", "job", "took", "detail"),
            [(mark, s.name, s.type, s.state, s.job, _took(s), _detail(s)) for mark, s in rows],
        )
    return steps


def _took(step: StepInfo) -> str | None:
    if not (step.started_at and step.ended_at and (step.job or step.experiment)):
        return None
    return format_duration((step.ended_at - step.started_at).total_seconds())


def _detail(step: StepInfo) -> str | None:
    if step.cached_from:
        return f"from the cache: pipeline {step.cached_from} made it"
    if step.outcome is not None:
        return str(step.outcome).lower()
    return step.reason or (step.experiment and f"experiment {step.experiment}")
