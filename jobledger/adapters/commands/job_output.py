"""Passing on what a job printed: untouched to a pipe, and made harmless for a terminal."""

import codecs
import re
import sys
from collections.abc import Iterable

from jobledger.adapters.commands.terminal import printable
from jobledger.engine.messages import Stream

#: Colours, and what progress bars need, are let through.
_TOKEN = re.compile(r"(\x1b\[[0-9;]*[mK]|[\n\r\t\b])|[^\n\r\t\b][^\x1b\n\r\t\b]*")
_UNFINISHED = re.compile(r"\x1b(\[[0-9;]{0,40})?\Z")


class JobOutput:
    def __init__(self, all_to_stderr: bool = False, only: Stream | None = None) -> None:
        """With `only`, that one stream is shown, on stdout."""
        self._files = {"stdout": sys.stderr if all_to_stderr else sys.stdout, "stderr": sys.stderr}
        if only is not None:
            self._files = {only: sys.stdout}

    def show(self, pieces: Iterable[tuple[Stream, bytes]]) -> None:
        decoders = {name: codecs.getincrementaldecoder("utf-8")("replace") for name in self._files}
        held_back = dict.fromkeys(self._files, "")
        for stream, data in pieces:
            if (file := self._files.get(stream)) is None:
                continue
            if file.isatty():
                text = held_back[stream] + decoders[stream].decode(data)
                cut = found.start() if (found := _UNFINISHED.search(text)) else len(text)
                held_back[stream] = text[cut:]
                file.write(_TOKEN.sub(lambda token: token[1] or printable(token[0]), text[:cut]))
            else:
                file.buffer.write(data)
            file.flush()
