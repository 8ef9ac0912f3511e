"""Schedulers' names for platforms are each site's own. These are the parts that all agree on."""

import re

from jobledger.domain.site.description import plain_arch

_ARCH = re.compile(r"(?i)(?<![a-z0-9])(x86_64|amd64|aarch64|arm64|ppc64le|ia64)(?![a-z0-9])")
_SYSTEMS = ("linux", "darwin", "aix", "sunos", "windows")


def split_platform(name: str) -> tuple[dict[str, str], str]:
    """The `arch` and `os` in a name such as `Linux_x86_64_glibc-2.17`, and the rest of it."""
    found = {"arch": plain_arch(arch[0])} if (arch := _ARCH.search(name)) else {}
    words = re.findall(r"[^_\s-]+", _ARCH.sub("", name, count=1))
    if words and words[0].lower() in _SYSTEMS:
        found["os"] = words.pop(0).lower()
    return found, "-".join(words)
