"""Read a job file, telling its format from its content."""

import io
import os
from collections.abc import Callable, Mapping
from importlib.metadata import entry_points
from typing import NamedTuple

from msgspec import Raw

from jobledger.domain.errors import BadInput, shortened
from jobledger.domain.experiment.plan import Plan
from jobledger.domain.job.spec import Spec
from jobledger.domain.pipeline.definition import Definition
from jobledger.domain.site.description import Description

MAX_FILE_BYTES = 16 << 20
MAX_PIPELINE_BYTES = 256 << 20
#: How sure the native job reader is of any YAML at all.
_ANY_YAML = 10
_NO_JOB = (
    "this is not a job file that Jobledger reads (native YAML or JSON, DIRAC JDL, or a "
    "#PBS or #SBATCH script), nor a site catalog, an experiment or a pipeline. To run it as a "
    "program, put -- before its name"
)
_NO_SITES = (
    "this is not a site file: name a Pegasus site catalog, or YAML or JSON with the key `sites`"
)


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


def read_file(path: str | os.PathLike[str]) -> Reading:
    """Read a job file of any registered format. Raises `BadInput`, naming the file and line."""
    return _read(load(os.fspath(path)), _NO_JOB)


def read_sites(path: str | os.PathLike[str]) -> Reading:
    """Read a file that must describe sites."""
    source = load(os.fspath(path), "Name a site catalog")
    if not (reading := _read(source, _NO_SITES, _ANY_YAML)).sites:
        if reading.experiment or reading.search_space or reading.pipeline:
            raise source.error(None, _NO_SITES)
        raise source.error(None, "this is a job file, and describes no site: use jobledger submit")
    return reading


def read_experiment(
    path: str | os.PathLike[str],
    site: str | None = None,
    tuner: str | None = None,
    ships_code: bool = False,
) -> Reading:
    """Read an experiment that is to start. `site` and `tuner` replace the file's.

    With `ships_code`, for a site on another file system, the code directory is the trials' input.
    """
    from jobledger.adapters.formats.experiments import reader
    from jobledger.adapters.formats.experiments.section import Start

    source = load(os.fspath(path), "Name an experiment file, or an NNI configuration")
    return reader.read(source, Start(site, tuner, ships_code))


def read_pipeline(path: str | os.PathLike[str]) -> Reading:
    """Read a file that must hold a sound pipeline. It may have steps that cannot run here."""
    from jobledger.adapters.formats.pipelines import reader
    from jobledger.domain.pipeline import graph

    source = load(os.fspath(path), "Name a pipeline file", MAX_PIPELINE_BYTES)
    reading = reader.read(source)
    assert reading.pipeline is not None
    problems = graph.Graph(reading.pipeline).problems
    graph.refuse([reader.located(source, first) for first in problems[:1]] + problems[1:])
    return reading


def _read(source: Source, refusal: str, doubt: int = 0) -> Reading:
    formats: list[Format] = [entry.load() for entry in entry_points(group="jobledger.formats")]
    sureness, best = max(((f.recognise(source), f) for f in formats), key=lambda pair: pair[0])
    if sureness <= doubt:
        raise source.error(None, refusal)
    return best.read(source)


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
