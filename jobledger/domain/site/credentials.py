"""Tell what is plainly a credential, since nothing can be taken out of the log again."""

import re
from collections.abc import Callable
from typing import Any

#: The keys and indices that lead to a value.
Place = tuple[str | int, ...]

MASK = "***"
REMEDY = (
    "and the log keeps everything for ever. Take it out: put it in a file and name the file, "
    "or set it on the site's workers and submit jobs with --secret NAME"
)

_WORDS = r"passw(?:or)?d|passphrase|token|(?:api|access|secret|account)[_.-]?key"
_NAME = re.compile(rf"(?i)(?:{_WORDS}|secret|[_.-](?:pass|pwd))$")
#: An executor's options that name a Kubernetes Secret, and do not hold it.
_REFERENCE = re.compile(r"(?i)secret\..+|.*(?:pull|storage)[_-]?secret")
#: A secret may begin with a slash too. An absolute path has a plainly named first directory and
#: something in it, and is not a run of base64 with many capitals.
_PATH = (
    r"(?:~|\.\.?)/.*"
    r"|(?!(?=[A-Za-z0-9+/=]{24,}(?:$|[&\s]))(?:[a-z0-9+/=]*[A-Z]){6})"
    r"/[A-Za-z][a-z0-9_.-]*/[\w./@ ${}-]+"
)
#: Under such a name, these say where a credential is, or whether to use one.
_HARMLESS = re.compile(rf"{_PATH}|(?i:\$\{{?\w+\}}?(?:/.*)?|true|false|yes|no|[01]?)")
_WITHIN = re.compile(
    r"://[^/\s:]{0,256}:(?P<password>[^/\s]{1,1024})@"
    rf"|(?i:(?:{_WORDS}|signature|[?&]sig|[;_]pwd)=)"
    rf"(?!(?=/)(?:{_PATH})(?:$|[&\s;:,]))(?P<parameter>[^&\s$][^&\s]*)"
    r"|(?P<key>-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----(?s:.*))"
)


def masked(value: Any, report: Callable[[Place], None], place: Place = ()) -> Any:
    """Plain data with each credential masked. `report` is told where each was."""
    if isinstance(value, dict):
        return {key: masked(each, report, (*place, key)) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [masked(each, report, (*place, index)) for index, each in enumerate(value)]
    text = "" if value is None else str(value)
    *_, within, name = "", "", *map(str, place)
    is_exempt = within == "resources" or (within == "options" and _REFERENCE.fullmatch(name))
    if _NAME.search(name) and not (is_exempt or _HARMLESS.fullmatch(text)):
        report(place)
        return MASK
    if _WITHIN.search(text):
        report(place)
        return _WITHIN.sub(_mask, text)
    return value


def _mask(found: re.Match[str]) -> str:
    start, end = found.span(found.lastgroup or 0)
    return found.string[found.start() : start] + MASK + found.string[end : found.end()]
