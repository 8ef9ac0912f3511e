"""A batch site's options. `docs/clusters.md` says what each means."""

import shlex
from typing import Any

from msgspec import Struct

from jobledger.adapters.executors import options
from jobledger.domain.errors import BadInput
from jobledger.domain.quantities import parse_duration
from jobledger.domain.resources.value import parse_count
from jobledger.domain.site.description import Description
from jobledger.domain.site.events import Dialect

#: Options that start with this are read by whatever keeps the site's pilots.
PILOT_PREFIX = "pilot"
#: What a Pegasus catalog's profiles call our options.
_PROFILES = {"queue": "queue", "project": "account", "glite.arguments": "directives"}


class Settings(Struct, frozen=True):
    ssh: str | None = None
    ssh_config: str | None = None
    #: Where the scheduler's commands are, if not on the login node's PATH.
    bin: str | None = None
    #: A directory that the login node and the nodes share. None is one in the home directory.
    scratch: str | None = None
    #: A Python on the nodes that has Jobledger.
    python: str | None = None
    #: PBS only. None asks `qstat` which it is.
    dialect: Dialect | None = None
    #: PBS only: a server other than the login node's default.
    server: str | None = None

    queue: str | None = None
    account: str | None = None
    #: For every job, in the scheduler's own words.
    directives: str | None = None
    array_size: int | None = None
    #: Submissions a second.
    submit_rate: int = 5

    #: Seconds.
    poll: float = 10
    timeout: float = 60
    lost_after: float = 180


def read(description: Description) -> Settings:
    """Raises `BadInput`, naming the option."""
    profile = description.profiles.get("pegasus", {})
    given = {name: str(profile[key]) for key, name in _PROFILES.items() if key in profile}
    known = set(Settings.__struct_fields__) - {"scratch"}
    found: dict[str, Any] = dict(
        options.parse(name, text, known, _PARSERS, "batch")
        for name, text in (given | description.options).items()
        if not name.lower().startswith(PILOT_PREFIX)
    )
    shared = (each.path for each in description.directories if each.type == "sharedScratch")
    return Settings(scratch=next((path for path in shared if path.startswith("/")), None), **found)


def _span(text: str) -> float:
    if (seconds := parse_duration(text)) <= 0:
        raise BadInput("give a time above 0, such as 30s")
    return seconds


def _directives(text: str) -> str:
    try:
        words = shlex.split(text)
    except ValueError:
        raise BadInput("a quote is not closed: close it") from None
    if not (words and words[0].startswith("-")):
        raise BadInput(f"write options of the submit command, such as --qos=long, not {text!r}")
    return text


_ABSOLUTE = options.matching("/.*", "give an absolute path")
_PARSERS: dict[str, options.Parser] = {
    "ssh": options.matching(r"\w[\w.@:/-]*", "write HOST or USER@HOST, as you would for ssh"),
    "ssh_config": _ABSOLUTE,
    "bin": _ABSOLUTE,
    "dialect": options.matching("pbspro|torque", "write pbspro (for OpenPBS too) or torque"),
    "server": options.matching(r"\w[\w.:-]*", "give the PBS server's host name"),
    "directives": _directives,
    "array_size": lambda text: parse_count(text, "the size"),
    "submit_rate": lambda text: parse_count(text, "the rate", 1),
    "poll": _span,
    "timeout": _span,
    "lost_after": _span,
}
