"""A line plot with axes, in text."""

from collections.abc import Sequence
from math import log10

#: Values that span more than this factor are drawn on a logarithmic scale.
_WIDE = 100


def line(
    values: Sequence[float | None], first: int, unit: str, width: int, height: int = 9
) -> list[str]:
    """The values, of which the first is `unit` number `first`. None leaves a gap.

    Where several share a column, the last is drawn.
    """
    known = [value for value in values if value is not None]
    if len(values) < 2 or not known:
        return []
    low, high = min(known), max(known)
    is_log = low > 0 and high / low > _WIDE
    height = height if high > low else 1

    def scaled(value: float) -> float:
        # Halved, the difference of any two floats is finite.
        return log10(value) if is_log else value / 2

    def row_of(value: float) -> int:
        span = scaled(high) - scaled(low)
        return round((scaled(high) - scaled(value)) / span * (height - 1)) if span else 0

    middle = 10 ** ((log10(low) + log10(high)) / 2) if is_log else low / 2 + high / 2
    labels = _labels({0: high, height // 2: middle, height - 1: low})
    margin = max(map(len, labels.values()))
    columns = _columns(values, max(width - margin - 2, 10))
    grid = [[" "] * len(columns) for _ in range(height)]
    before = None
    for x, value in enumerate(columns):
        row = None if value is None else row_of(value)
        if row is not None:
            _join(grid, x, row if before is None else before, row)
        before = row
    name = f"{unit}{' (the values are on a log scale)' * is_log}"
    start, end = f"{first:,}", f"{first + len(values) - 1:,}"
    axis = [f"{labels.get(y, ''):>{margin}} {'┤' if y in labels else '│'}" for y in range(height)]
    return [
        *(f"{axis[row]}{''.join(cells)}".rstrip() for row, cells in enumerate(grid)),
        f"{'':{margin}} └{'─' * len(columns)}",
        f"{'':{margin}}  {start}{f' {name} ':^{max(len(columns) - len(start + end), 0)}}{end}",
    ]


def _labels(marks: dict[int, float]) -> dict[int, str]:
    """With as few digits as tell them apart."""
    for digits in range(4, 18):
        labels = {row: f"{value:.{digits}g}" for row, value in marks.items()}
        if len(set(labels.values())) == len(labels):
            break
    return labels


def _columns(values: Sequence[float | None], width: int) -> list[float | None]:
    columns = []
    for x in range(width):
        start = x * len(values) // width
        share = values[start : max((x + 1) * len(values) // width, start + 1)]
        columns.append(next((value for value in reversed(share) if value is not None), None))
    return columns


def _join(grid: list[list[str]], x: int, before: int, row: int) -> None:
    for between in range(min(before, row), max(before, row)):
        grid[between][x] = "│"
    grid[before][x], grid[row][x] = "──" if before == row else "╮╰" if row > before else "╯╭"
