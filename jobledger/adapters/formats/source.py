"""What a format is given, and what it gives back."""

import io
import os
from collections.abc import Callable, Mapping
from typing import NamedTuple

from msgspec import Raw

from jobledger.domain.errors import BadInput, shortened
from jobledger.domain.experiment.plan import Plan
from jobledger.domain.job.spec import Spec
from jobledger.domain.pipeline.definition import Definition
from jobledger.domain.site.description import Description

MAX_FILE_BYTES = 16 << 20


class Source(NamedTuple):
    """A file's text, with no byte-order mark and with `\\n` line ends."""

    path: str
    text: str

    def at(self, line: int | None, message: str) -> str:
        return f"{self.path}:{line}: {message}" if line else f"{self.path}: {message}"

    def error(self, line: int | None, message: str) -> BadInput:
        return BadInput(self.at(line, shortened(message)))


class Reading(NamedTuple):
    """What a file means."""

    format: str
    specs: list[Spec]
    warnings: list[str]
    #: Of a site catalog, by name.
    sites: Mapping[str, Description] = {}
    #: The sites whose file is silent on what only Jobledger knows of, such as capacity and tags.
    partial: frozenset[str] = frozenset()
    #: Where the file holds a credential. Each is masked in `sites`, and none may be recorded.
    credentials: tuple[str, ...] = ()
    experiment: Plan | None = None
    pipeline: Definition | None = None
    #: Of a file that holds nothing else.
    search_space: Raw | None = None


class Format(NamedTuple):
    """What a package registers under the entry point group `jobledger.formats`."""

    #: How sure the reader is that the text is its own: 0 for not at all, up to 100.
    recognise: Callable[[Source], int]
    read: Callable[[Source], Reading]


def load(
    path: str,
    remedy: str = "Name a job file, or put -- before a command",
    most: int = MAX_FILE_BYTES,
) -> Source:
    try:
        with open(path, "rb") as file:
            # A pipe has no size.
            size = os.fstat(file.fileno()).st_size
            data = b"" if size > most else file.read(size or most + 1)
        if max(size, len(data)) > most:
            raise BadInput(f"{path}: this kind of file may be {most >> 20} MiB at most; split it")
        # Decoded whole, an error's offset is from the start of the file, and so gives its line.
        text = io.IncrementalNewlineDecoder(None, True).decode(data.decode("utf-8-sig"), True)
        source = Source(path, text)
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}. {remedy}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise BadInput(f"{path}:{line}: this is not UTF-8 text; save the file as UTF-8") from None
    if "\0" in source.text:
        line = source.text.count("\n", 0, source.text.index("\0")) + 1
        raise source.error(line, "a NUL byte: this is not UTF-8 text; save the file as UTF-8")
    if (at := f"\n{text}".find("\n\ufeff") if "\ufeff" in text else -1) >= 0:
        raise source.error(
            text.count("\n", 0, at) + 1,
            "this line starts with a byte-order mark, as when files are joined: remove it",
        )
    if not text or text.isspace():
        raise source.error(None, "the file is empty")
    return source
