"""A PBS server's id for a job."""

import re
from dataclasses import dataclass
from functools import total_ordering
from typing import Self

from jobledger.domain.errors import BadInput
from jobledger.domain.resources.value import Value

_ID = re.compile(r"(\d{1,18})(\[(\d{1,9})?\])?(?:\.(\w[\w.@:-]*))?", re.ASCII)


@total_ordering
@dataclass(frozen=True)
class JobId(Value):
    """`123.server.domain`, `123`, a whole array `123[]`, or an element `123[7].server`."""

    number: int
    #: Whether this is a whole array, `123[]`.
    is_array: bool = False
    index: int | None = None
    server: str | None = None

    @classmethod
    def _read(cls, text: str) -> Self:
        found = _ID.fullmatch(text)
        if not found:
            raise BadInput(f"{text!r} is not a job id: write 123, 123.server, 123[] or 123[7]")
        index = int(found[3]) if found[3] else None
        return cls(int(found[1]), found[2] == "[]", index, found[4])

    def canonical(self) -> str:
        brackets = "[]" if self.is_array else "" if self.index is None else f"[{self.index}]"
        return f"{self.number}{brackets}" + (f".{self.server}" if self.server else "")

    def __lt__(self, other: Self) -> bool:
        return self._rank() < other._rank() if isinstance(other, JobId) else NotImplemented

    def _rank(self) -> tuple[int, int, bool, str]:
        index = -1 if self.index is None else self.index
        return self.number, index, self.is_array, self.server or ""
