"""A function's `sys.stdout` and `sys.stderr`, on which a full disk loses output and not the job."""

import errno
import io
from typing import Any

from jobledger.adapters.executors.local.runner.streams import Streams


class _Forgiving(io.FileIO):
    def __init__(self, like: Any, streams: Streams) -> None:
        super().__init__(like.fileno(), "wb", closefd=False)
        self.name, self._streams = like.name, streams

    def write(self, data: Any, /) -> int:
        try:
            return super().write(data)
        except OSError as error:
            # A file that the job named is its own affair.
            is_ours = self.fileno() in self._streams.kept()
            if not (is_ours and error.errno in (errno.ENOSPC, errno.EDQUOT)):
                raise
            self._streams.note_loss(self.fileno(), error)
            return memoryview(data).nbytes


def forgiving(like: Any, streams: Streams) -> io.TextIOWrapper:
    raw = _Forgiving(like, streams)
    stream = io.TextIOWrapper(
        raw if like.write_through else io.BufferedWriter(raw), like.encoding, like.errors,
        line_buffering=True, write_through=like.write_through,
    )  # fmt: skip
    stream.mode = "w"  # type: ignore[misc]
    return stream
