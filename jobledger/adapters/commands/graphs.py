"""A pipeline's graph, drawn for a terminal, or written as Mermaid or DOT."""

from collections import Counter
from collections.abc import Iterator, Sequence
from graphlib import TopologicalSorter
from heapq import heappop, heappush

from jobledger.adapters.client.pipeline_views import StepInfo
from jobledger.adapters.commands import terminal

_GLYPHS = {
    "succeeded": "●", "running": "◐", "waiting": "○", "skipped": "·", "failed": "✕",
    "cancelled": "⊘",
}  # fmt: skip
_FILLS = {
    "succeeded": "#c8e6c9", "running": "#b3e5fc", "waiting": "#ffffff", "skipped": "#eeeeee",
    "failed": "#ffcdd2", "cancelled": "#e1bee7",
}  # fmt: skip
#: More lanes than this are no help to the eye.
_MOST_LANES = 16


def ordered(steps: Sequence[StepInfo]) -> list[StepInfo]:
    """Each after those that it needs, and otherwise as they were written."""
    places = {step.name: place for place, step in enumerate(steps)}
    sorter = TopologicalSorter({places[s.name]: [places[n] for n in s.needs] for s in steps})
    sorter.prepare()
    ready: list[int] = []
    found = []
    while sorter.is_active():
        for place in sorter.get_ready():
            heappush(ready, place)
        found.append(steps[place := heappop(ready)])
        sorter.done(place)
    return found


def lanes(steps: Sequence[StepInfo]) -> list[str]:
    """For each of the ordered steps, its mark, with a line from each step that it needs."""
    waiting = Counter(need for step in steps for need in step.needs)
    open_lanes: list[str | None] = []
    rows = []
    for step in steps:
        waiting.subtract(step.needs)
        sources = [n for n, name in enumerate(open_lanes) if name in step.needs]
        closed = [n for n in sources if not waiting[str(open_lanes[n])]]
        own = closed[0] if closed else [*open_lanes, None].index(None)
        open_lanes += [None] * (own + 1 - len(open_lanes))
        if len(open_lanes) > _MOST_LANES:
            return [_GLYPHS[each.state] for each in steps]
        left, right = min([own, *sources]), max([own, *sources])
        row = ""
        for n, name in enumerate(open_lanes):
            if n in sources and n != own:
                row += ("└┴┘" if n in closed else "├┼┤")[(n > left) + (n == right)]
            else:
                row += (
                    _GLYPHS[step.state]
                    if n == own
                    else "│"
                    if name
                    else "─"
                    if left < n < right
                    else " "
                )
            row += "─" if left <= n < right else " "
        rows.append(row.rstrip())
        for n in closed:
            open_lanes[n] = None
        open_lanes[own] = step.name if waiting[step.name] else None
    return rows


def _edges(steps: Sequence[StepInfo]) -> Iterator[tuple[int, int, str]]:
    places = {step.name: place for place, step in enumerate(steps)}
    for place, step in enumerate(steps):
        for need in step.needs:
            yield places[need], place, ("else", "if")[bool(step.branch)] * (need == step.condition)


def mermaid(steps: Sequence[StepInfo]) -> Iterator[str]:
    yield "flowchart TD"
    for place, step in enumerate(steps):
        name = "".join(c if c.isalnum() or c in " -_." else f"#{ord(c)};" for c in step.name)
        shape = '{{"{}"}}' if step.type == "Condition" else '["{}"]'
        yield f"    s{place}{shape.format(f'{name}<br>{step.state}')}:::{step.state}"
    for need, place, label in _edges(steps):
        yield f"    s{need} -->{f'|{label}|' if label else ''} s{place}"
    for state in dict.fromkeys(step.state for step in steps):
        yield f"    classDef {state} fill:{_FILLS[state]},color:#000"


def dot(steps: Sequence[StepInfo]) -> Iterator[str]:
    yield "digraph pipeline {"
    for place, step in enumerate(steps):
        name = (
            terminal.printable(step.name)
            .replace("\\", "\\\\")
            .replace('"', '\\"')
            .replace("&", "&amp;")
        )
        shape = "diamond" if step.type == "Condition" else "box"
        look = f'shape={shape}, style=filled, fillcolor="{_FILLS[step.state]}"'
        yield f'    s{place} [label="{name}\\n{step.state}", {look}];'
    for need, place, label in _edges(steps):
        yield f"    s{need} -> s{place}{f' [label={label}]' if label else ''};"
    yield "}"
