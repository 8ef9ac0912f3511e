"""What one step of a site's check came to."""

from typing import Literal

from msgspec import Struct


class Finding(Struct, frozen=True):
    step: str
    #: A step is `skipped` when an earlier fault keeps it from being tried.
    result: Literal["ok", "warning", "fault", "skipped"]
    message: str
    remedy: str | None = None


class Fault(Exception):
    def __init__(self, message: str, remedy: str) -> None:
        super().__init__(message)
        self.message, self.remedy = message, remedy
