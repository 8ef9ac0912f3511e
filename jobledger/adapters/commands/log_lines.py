"""What `serve` and `worker` write to stderr: lines of text, or of JSON."""

import json
import logging
import re
import sys
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

import click

from jobledger.adapters.commands.command import options
from jobledger.adapters.commands.terminal import printable

#: Nothing logs these on purpose, but a path or an error may quote one. A token's id stays.
_SECRETS = re.compile(r"(jl_[0-9a-f]{12}_|whsec_)[\w+/=%-]+", re.ASCII)
#: Whatever else a record has came as `extra`, and is a field of its line.
_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime", "color_message"}


def log_options(default: str) -> Callable[[Any], Any]:
    return options(
        click.option(
            "--log-format", type=click.Choice(["auto", "text", "json"], case_sensitive=False),
            default=default, show_default=True, help="auto is JSON unless stderr is a terminal.",
        ),
        click.option(
            "--log-level", default="info", show_default=True,
            type=click.Choice(["debug", "info", "warning", "error"], case_sensitive=False),
        ),
    )  # fmt: skip


def _without_secrets(text: str) -> str:
    return _SECRETS.sub(r"\1***", text)


class _Text(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        return f"{self.formatTime(record)} {printable(record.message)}"

    def format(self, record: logging.LogRecord) -> str:
        return _without_secrets("\n".join(map(printable, super().format(record).split("\n"))))


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        line = {
            "time": time.replace("+00:00", "Z"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        line |= {name: value for name, value in vars(record).items() if name not in _STANDARD}
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        # All of it is ASCII, so no text of a user's can drive a terminal.
        return _without_secrets(json.dumps(line, default=str, separators=(",", ":")))


def start(format: str, level: str) -> bool:
    """True if the lines are JSON. Libraries' own chatter stays out, as it may hold secrets."""
    is_json = format == "json" or (format == "auto" and not sys.stderr.isatty())
    handler, least = logging.StreamHandler(), logging.getLevelNamesMapping()[level.upper()]
    handler.setFormatter(_Json() if is_json else _Text())
    logging.basicConfig(handlers=[handler], level=max(least, logging.WARNING))
    logging.getLogger("jobledger").setLevel(least)
    logging.captureWarnings(True)
    return is_json
