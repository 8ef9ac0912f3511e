"""Output for programs: JSON, and CSV that a spreadsheet will not run."""

import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import click
from msgspec import Struct, json, structs, to_builtins

from jobledger.adapters.commands.terminal import printable

csv_option = click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")

_encode = json.Encoder().encode
#: JSON escapes the other control characters, but not these.
_C1 = re.compile(b"\x7f|\xc2[\x80-\x9f]")
_PLAIN = {type(None), bool, int, float}


def print_json(value: object) -> None:
    text = _C1.sub(lambda found: b"\\u%04x" % found[0][-1], _encode(value))
    sys.stdout.buffer.write(text + b"\n")


def print_rows(
    rows: Iterable[Struct | dict[str, Any]],
    columns: Sequence[str],
    as_json: bool,
    as_csv: bool,
    flush: bool = False,
) -> bool:
    """Print every row as JSON or CSV. False if neither was asked for."""
    if as_json and as_csv:
        raise click.UsageError("choose --json or --csv")
    if as_csv:
        import csv

        writer = csv.writer(sys.stdout, lineterminator="\n")
        writer.writerow(columns)
    for row in rows if as_json or as_csv else ():
        if as_json:
            print_json(row)
        else:
            cells = to_builtins(_values(row, columns))
            writer.writerow([cell if type(cell) in _PLAIN else _csv_text(cell) for cell in cells])
        if flush:
            sys.stdout.flush()
    return as_json or as_csv


def _values(row: Struct | dict[str, Any], columns: Sequence[str]) -> Sequence[Any]:
    if isinstance(row, dict):
        return [row[name] for name in columns]
    if columns is row.__struct_fields__:
        return structs.astuple(row)
    return [getattr(row, name) for name in columns]


def _csv_text(value: object) -> str:
    text = printable(value if isinstance(value, str) else _encode(value).decode())
    return f"'{text}" if text.lstrip()[:1] in ("=", "+", "-", "@") else text
