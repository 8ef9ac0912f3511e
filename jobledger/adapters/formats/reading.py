"""Read a job file, telling its format from its content."""

import os
from importlib.metadata import entry_points

from jobledger.adapters.formats.source import Format, Reading, Source, load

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
