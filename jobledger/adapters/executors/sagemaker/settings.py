"""A SageMaker site's options. `docs/sagemaker.md` says what each means."""

import re
from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from jobledger.adapters.executors.options import Parser, matching, parse
from jobledger.domain.errors import BadInput
from jobledger.domain.quantities import parse_duration, parse_size


class Settings(Struct, frozen=True):
    region: str | None = None
    endpoint: str | None = None
    role: str | None = None

    #: These three are for plain jobs, which get the first instance type that holds them.
    image: str | None = None
    instance: tuple[str, ...] = ("ml.m5.large",)
    #: Bytes.
    disk: int = 30 << 30

    #: Seconds.
    poll: float = 10


def read(options: Mapping[str, str]) -> Settings:
    """Raises `BadInput`, naming the option."""
    known = Settings.__struct_fields__
    found: dict[str, Any] = dict(
        parse(given, text, known, _PARSERS, "SageMaker") for given, text in options.items()
    )
    return Settings(**found)


def _endpoint(text: str) -> str:
    if not re.fullmatch(r"https?://[^/@\s]+/?", text):
        raise BadInput("write https://HOST or https://HOST:PORT, with no user or password")
    return text


def _poll(text: str) -> float:
    if (seconds := parse_duration(text)) <= 0:
        raise BadInput("give a time above 0, such as 10s")
    return seconds


_TYPE = matching(r"ml\.[a-z0-9-]+\.[a-z0-9]+", "name a type such as ml.m5.large")
_PARSERS: dict[str, Parser] = {
    "region": matching(r"[a-z]+(-[a-z]+)+-\d+", "name a region such as eu-west-1"),
    "endpoint": _endpoint,
    "role": matching(
        r"arn:aws[a-z-]*:iam::\d{12}:role/\S+", "write arn:aws:iam::ACCOUNT:role/NAME"
    ),
    "instance": lambda text: tuple(_TYPE(each.strip()) for each in text.split(",")),
    "disk": parse_size,
    "poll": _poll,
}
