"""Following the files in which a running attempt's metrics appear."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress

from jobledger.adapters.trials.parser import Parser
from jobledger.domain.trial.metrics import Measurements

_PIECE = 1 << 16
#: More steps than this go as several `Measurements`, so that no event is huge.
_MOST_STEPS = 5000


class _Source:
    def __init__(self, path: str, parser: Parser) -> None:
        self.path, self.parser, self.offset = path, parser, 0

    def unread(self) -> int:
        try:
            return max(os.stat(self.path).st_size - self.offset, 0)
        except OSError:
            return 0

    def read(self, until: float) -> bool:
        """What is there now, or as much as there is time for. True if that was all."""
        if left := self.unread():
            with suppress(OSError), open(self.path, "rb", buffering=0) as file:
                while left > 0 and (data := os.pread(file.fileno(), _PIECE, self.offset)):
                    self.parser.feed(data)
                    self.offset, left = self.offset + len(data), left - len(data)
                    if left > 0 and time.monotonic() > until:
                        return False
        return True


class Reader:
    """It reads the job's own files, so no cap on the output that is kept loses a metric."""

    def __init__(
        self, id: tuple[str, int], stdout: str | None, metrics_file: str | None = None
    ) -> None:
        self._id = id
        self._sources = [
            _Source(path, Parser(has_frames))
            for path, has_frames in ((stdout, False), (metrics_file, True))
            if path is not None
        ]

    def unread(self) -> int:
        return sum(source.unread() for source in self._sources)

    def read(self, seconds: float) -> bool:
        """True if it has caught up."""
        until = time.monotonic() + seconds
        return all([source.read(until) for source in self._sources])  # noqa: C419

    def finish(self, stderr: str) -> None:
        """Once the job has ended: read the rest, and tell its stderr of any that was unreadable."""
        self.read(float("inf"))
        for parser in (source.parser for source in self._sources):
            parser.end()
            if parser.faults:
                which = f"{parser.faults} metrics; the first" if parser.faults > 1 else "the metric"
                with suppress(OSError), open(stderr, "a", encoding="utf-8") as file:
                    file.write(f"jobledger: cannot read {which} {parser.first_fault}\n")
                parser.faults = 0

    def take(self) -> Iterator[Measurements]:
        """What has been read since the last call."""
        for parser in (source.parser for source in self._sources):
            steps, final, parser.steps, parser.final = parser.steps, parser.final, [], None
            while len(steps) > _MOST_STEPS:
                yield Measurements(*self._id, steps[:_MOST_STEPS])
                del steps[:_MOST_STEPS]
            if steps or final is not None:
                yield Measurements(*self._id, steps, final)
