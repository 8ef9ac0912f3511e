"""Write sites as a Pegasus 5 catalog that reads back as the same sites."""

import io
import json
import re
from collections.abc import Mapping
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.scalarstring import DoubleQuotedScalarString

from jobledger.adapters.formats.sites import pegasus, variables
from jobledger.domain.site.description import Description, Directory, Extensions, Grid

#: Pegasus reads YAML 1.1, where these are not text.
_TRUTHS = ("y", "n", "yes", "no", "on", "off")


def catalog(sites: Mapping[str, Description], as_json: bool = False) -> str:
    document = {"pegasus": "5.0", "sites": [_site(name, site) for name, site in sites.items()]}
    if as_json:
        # Pegasus's escape would not be JSON.
        return json.dumps(document).replace("${", r"\u0024{") + "\n"
    yaml, text = YAML(), io.StringIO()
    yaml.width = 1 << 30
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.dump(_quoted(document), text)
    return variables.escape(text.getvalue())


def _site(name: str, site: Description) -> dict[str, Any]:
    entry: dict[str, Any] = {"name": name}
    ours: dict[str, Any] = {"executor": site.executor, "options": site.options}
    grids_fit = all(
        grid.type in pegasus.GRID_TYPES and grid.scheduler in pegasus.SCHEDULERS
        for grid in site.grids
    )
    version_fits = pegasus.VERSION.fullmatch(site.os_version or "")
    # What the schema would refuse goes among our own fields.
    for field, key, value, fits in (
        ("arch", "arch", site.arch, site.arch in pegasus.ARCHES),
        ("os", "os.type", site.os, site.os in pegasus.SYSTEMS),
        ("os_release", "os.release", site.os_release, True),
        ("os_version", "os.version", site.os_version, version_fits),
        ("directories", "directories", list(map(_directory, site.directories)), True),
        ("grids", "grids", list(map(_grid, site.grids)), grids_fit),
        ("profiles", "profiles", site.profiles, True),
    ):
        (entry if fits else ours)[key if fits else field] = value
    ours |= {
        "tags": list(site.tags),
        "cpus": site.cpus,
        "memory": None if site.memory is None else _size(site.memory),
        "gpus": site.gpus,
        "resources": site.resources,
        "walltime": None if site.walltime is None else _duration(site.walltime),
    }
    return _entry(entry, site.extensions) | {pegasus.OURS: _entry(ours, {})}


def _directory(directory: Directory) -> dict[str, Any]:
    servers = [
        _entry({"url": it.url, "operation": it.operation, "profiles": it.profiles}, it.extensions)
        for it in directory.file_servers
    ]
    entry = {"type": directory.type, "path": directory.path, "sharedFileSystem": directory.shared}
    return _entry(entry | {"fileServers": servers}, directory.extensions)


def _grid(grid: Grid) -> dict[str, Any]:
    entry = {"type": grid.type, "contact": grid.contact, "scheduler": grid.scheduler}
    return _entry({**entry, "jobtype": grid.job_type, **grid.attributes}, grid.extensions)


def _entry(values: dict[str, Any], extensions: Extensions) -> dict[str, Any]:
    entry = {key: value for key, value in values.items() if value not in (None, [], {})}
    for path, text in extensions.items():
        mapping, key = entry, path
        while "/" in key and not key.startswith("x-"):
            step, _, key = key.partition("/")
            mapping[step] = mapping = dict(mapping.get(step, {}))
        mapping[key] = json.loads(text)
    return entry


def _size(size: int) -> str:
    power = next(power for power in range(4, -1, -1) if size % 1024**power == 0)
    return f"{size // 1024**power}{('b', 'kb', 'mb', 'gb', 'tb')[power]}"


def _duration(seconds: float) -> str:
    for unit, length in (("h", 3600), ("m", 60)):
        if seconds % length == 0:
            return f"{int(seconds) // length}{unit}"
    return f"{seconds:.9f}".rstrip("0").removesuffix(".") + "s"


def _quoted(value: Any) -> Any:
    """With its texts in quotes, a file means the same in every version of YAML."""
    if isinstance(value, dict):
        return {key if _is_plain(key) else _quoted(key): _quoted(it) for key, it in value.items()}
    if isinstance(value, list):
        return list(map(_quoted, value))
    return DoubleQuotedScalarString(value) if isinstance(value, str) else value


def _is_plain(key: str) -> bool:
    return bool(re.fullmatch(r"[A-Za-z][\w.-]*", key)) and key.lower() not in _TRUTHS
