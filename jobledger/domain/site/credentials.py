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
#: A pull secret is the name of a Kubernetes object.
_NAME = re.compile(rf"(?i)(?:{_WORDS}|(?<!pull)(?<!pull[_.-])secret|[_.-]pass)$")
#: Under such a name, these say where a credential is, or whether to use one.
_HARMLESS = re.compile(r"(?i)(?:~|\.\.?)?/.*|\$\{?\w+\}?(?:/.*)?|true|false|yes|no|[01]?")
_WITHIN = re.compile(
    r"://[^/\s:]{0,256}:(?P<password>[^/\s]{1,1024})@"
    rf"|(?i:(?:{_WORDS}|signature|[?&]sig)=)(?P<parameter>[^&\s/$][^&\s]*)"
    r"|(?P<key>-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----(?s:.*))"
)


def masked(value: Any, report: Callable[[Place], None], place: Place = ()) -> Any:
    """Plain data with each credential masked. `report` is told where each was."""
    if isinstance(value, dict):
        return {key: masked(each, report, (*place, key)) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [masked(each, report, (*place, index)) for index, each in enumerate(value)]
    text = "" if value is None else str(value)
    is_count = "resources" in place[-2:-1]
    if place and _NAME.search(str(place[-1])) and not (is_count or _HARMLESS.fullmatch(text)):
        report(place)
        return MASK
    if _WITHIN.search(text):
        report(place)
        return _WITHIN.sub(_mask, text)
    return value


def _mask(found: re.Match[str]) -> str:
    start, end = found.span(found.lastgroup or 0)
    return found.string[found.start() : start] + MASK + found.string[end : found.end()]
