"""Text for people. Whatever users wrote stays text: it cannot drive a terminal."""

import os
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

import click

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_COLOURS = {
    **dict.fromkeys(("succeeded", "job.succeeded", "open"), "green"),
    **dict.fromkeys(("failed", "job.failed", "job.attempt-failed"), "red"),
    **dict.fromkeys(("running", "matched"), "cyan"),
    **dict.fromkeys(("held", "stalled", "job.stalled", "job.report-refused"), "yellow"),
    **dict.fromkeys(("cancelled", "job.cancelled"), "magenta"),
}


def printable(text: str) -> str:
    if text.isprintable():
        return text
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def say(text: str = "") -> None:
    print("\n".join(map(printable, text.split("\n"))))


def warn(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def cell(value: object, precise: bool = False) -> str:
    """Times are local on a terminal, and UTC in a pipe."""
    if value is None or value == "":
        return "-"
    if not isinstance(value, datetime):
        return printable(str(value))
    timespec = "milliseconds" if precise else "seconds"
    if sys.stdout.isatty():
        return value.astimezone().replace(tzinfo=None).isoformat(" ", timespec)
    return value.isoformat("T", timespec).replace("+00:00", "Z")


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Aligned columns. On a terminal, the last is cut to fit."""
    lines = [[name.upper() for name in header], *([cell(value) for value in row] for row in rows)]
    widths = [max(map(_width, column)) for column in zip(*lines, strict=True)]
    is_terminal = sys.stdout.isatty()
    if is_terminal:
        import shutil

        room = max(shutil.get_terminal_size().columns - sum(widths[:-1]) - 2 * len(widths), 30)
        for line in lines:
            line[-1] = line[-1] if len(line[-1]) <= room else f"{line[-1][: room - 1]}…"
    for number, line in enumerate(lines):
        shown = [coloured(text, bold=not number) for text in line] if is_terminal else line
        padded = (s + " " * (w - _width(t)) for s, t, w in zip(shown, line, widths, strict=True))
        print("  ".join(padded).rstrip())


def pairs(values: Mapping[str, object]) -> None:
    """A line for each value that is set."""
    shown = {name: value for name, value in values.items() if value not in (None, "", (), [], {})}
    width = max(map(len, shown), default=0)
    for name, value in shown.items():
        print(f"{printable(name):{width}}  {coloured(cell(value))}")


def coloured(text: str, bold: bool = False) -> str:
    if not sys.stdout.isatty() or os.environ.get("NO_COLOR") or not (bold or text in _COLOURS):
        return text
    return click.style(text, fg=_COLOURS.get(text), bold=bold or None)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def counted(counts: Mapping[Any, int]) -> str:
    return ", ".join(f"{count:,} {state}" for state, count in counts.items())


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    from unicodedata import category, east_asian_width

    spacing = (char for char in text if category(char) not in ("Mn", "Me", "Cf"))
    return sum(1 + (east_asian_width(char) in ("W", "F")) for char in spacing)
