"""The geometry of charts. Templates draw it as SVG."""

from collections.abc import Callable, Mapping, Sequence
from math import ceil, floor, log10
from typing import Any, NamedTuple

from jobledger.adapters.client.pipeline_views import StepInfo
from jobledger.adapters.commands import graphs

WIDTH, HEIGHT = 640, 240
LEFT, RIGHT, TOP, BOTTOM = 52, 628, 14, 214
_MOST_POINTS = 300

Point = tuple[float, float]


def short(value: float) -> str:
    for unit, size in (("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if size <= abs(value) < 1e12:
            return f"{value / size:.3g}{unit}"
    return f"{value:.3g}"


class Scale(NamedTuple):
    low: float
    high: float
    start: float
    end: float
    ticks: list[float]

    def __call__(self, value: float) -> float:
        # Halved, so that a span of the largest floats does not overflow.
        share = (value / 2 - self.low / 2) / (self.high / 2 - self.low / 2)
        return round(self.start + share * (self.end - self.start), 1)


def scale(values: Sequence[float], start: float, end: float, is_whole: bool = False) -> Scale:
    """With round ticks that cover the values."""
    low, high = (
        min(max(v, -1e300), 1e300) for v in (min(values, default=0), max(values, default=1))
    )
    if high - low <= 1e-12 * max(abs(high), 1e-280):
        low, high = low - (abs(low) / 10 if low else 0), high + (abs(high) / 10 or 1)
    power = 10.0 ** floor(log10((high - low) / 4))
    step = next(power * each for each in (1, 2, 5, 10) if (high - low) / (power * each) <= 5)
    step = max(step, 1) if is_whole else step
    first, last = floor(low / step), ceil(high / step)
    ticks = [n * step for n in range(first, last + 1)]
    return Scale(ticks[0], ticks[-1], start, end, ticks)


def path(points: Sequence[Point]) -> str:
    thinned = [*points[: -1 : len(points) // _MOST_POINTS + 1], *points[-1:]]
    return " ".join(f"{x},{y}" for x, y in thinned)


def columns(labels: Sequence[str], stacks: Sequence[Mapping[str, float]]) -> dict[str, Any]:
    """A stack of named parts above each label."""
    y = scale([0, *(sum(stack.values()) for stack in stacks)], BOTTOM, TOP)
    width, bars = (RIGHT - LEFT) / max(len(labels), 1), []
    for place, (label, stack) in enumerate(zip(labels, stacks, strict=True)):
        below = 0.0
        for name, value in stack.items():
            top = y(below + value)
            bars.append(
                (
                    round(LEFT + place * width + 1, 1),
                    top,
                    round(y(below) - top, 1),
                    name,
                    f"{label}: {value:,.0f} {name}",
                )
            )
            below += value
    every = ceil(len(labels) / 6) or 1
    marks = [(LEFT + (n + 0.5) * width, labels[n]) for n in range(0, len(labels), every)]
    return {"y": y, "bars": bars, "width": round(max(width - 2, 1), 1), "marks": marks}


def plane(points: Sequence[Point]) -> dict[str, Any]:
    """Axes for points whose x is a count."""
    x = scale([p[0] for p in points], LEFT, RIGHT, is_whole=True)
    y = scale([p[1] for p in points], BOTTOM, TOP)
    return {"x": x, "y": y, "marks": [(x(tick), short(tick)) for tick in x.ticks]}


def _axis(
    values: Sequence[Any], is_log: bool
) -> tuple[Callable[[Any], float], list[tuple[float, str]]]:
    if all(type(v) in (int, float) and abs(v) < 1e300 for v in values):
        measure: Callable[[float], float] = log10 if is_log and min(values) > 0 else float
        low, high = min(values), max(values)
        if measure(high) - measure(low) > 1e-300:
            y = Scale(measure(low), measure(high), BOTTOM, TOP + 16, [])
            return lambda v: y(measure(v)), [(y.start, short(low)), (y.end, short(high))]
    names = sorted({str(value) for value in values})
    step = (BOTTOM - TOP - 16) / len(names)
    places = {name: round(BOTTOM - (n + 0.5) * step, 1) for n, name in enumerate(names)}
    return lambda v: places[str(v)], [(y, n[:14]) for n, y in places.items()][
        :: len(names) // 12 + 1
    ]


def parallel(
    names: Sequence[str], rows: Sequence[Sequence[Any]], logarithmic: Sequence[str], width: int
) -> dict[str, Any]:
    """An axis for each name, and a line across them for each row."""
    xs = [round(80 + n * (width - 160) / max(len(names) - 1, 1), 1) for n in range(len(names))]
    axes = [_axis([row[n] for row in rows], name in logarithmic) for n, name in enumerate(names)]
    lines = [path([(x, y(v)) for x, (y, _), v in zip(xs, axes, row, strict=True)]) for row in rows]
    return {
        "axes": [(x, name, marks) for x, name, (_, marks) in zip(xs, names, axes, strict=True)],
        "lines": lines,
    }


def graph(steps: Sequence[StepInfo]) -> dict[str, Any]:
    """Each step stands one column to the right of the last that it needs."""
    places: dict[str, tuple[int, int]] = {}
    heights: dict[int, int] = {}
    for step in graphs.ordered(steps):
        column = max((places[need][0] + 1 for need in step.needs), default=0)
        row = max(heights.get(column, 0), min((places[n][1] for n in step.needs), default=0))
        places[step.name], heights[column] = (column, row), row + 1
    at = {name: (8 + column * 196, 26 + row * 76) for name, (column, row) in places.items()}
    edges = []
    for step in steps:
        for need in step.needs:
            (x1, y1), (x2, y2) = at[need], at[step.name]
            # A line that passes a column goes over the steps in it.
            rise = 46 if places[step.name][0] - places[need][0] > 1 else 0
            x1, y1, y2 = x1 + 152, y1 + 24, y2 + 24
            curve = f"M{x1},{y1} C{x1 + 30},{y1 - rise} {x2 - 30},{y2 - rise} {x2},{y2}"
            label = ("else", "if")[bool(step.branch)] * (need == step.condition)
            edges.append((curve, label, x2 - 6, y2 - 7))
    size = 196 * len(heights) - 28, 76 * max(heights.values(), default=0) + 8
    return {"nodes": [(step, *at[step.name]) for step in steps], "edges": edges, "size": size}
