"""What each attribute of a JDL file means for the spec."""

import re
from typing import Any
from urllib.parse import unquote

from jobledger.adapters.formats.jdl.syntax import Record, Value
from jobledger.adapters.formats.placeholders import refuse_placeholder
from jobledger.adapters.formats.platforms import split_platform
from jobledger.domain.errors import BadInput
from jobledger.domain.resources.value import parse_count

#: Where several attributes give one field, the first that the file has holds.
_TEXTS = {
    "jobname": "name",
    "stdinput": "stdin",
    "stdoutput": "stdout",
    "stderror": "stderr",
    "virtualorganization": "vo",
    "virtualorganisation": "vo",
    "owner": "owner",
    "ownername": "owner",
    "ownerdn": "owner",
    "ownergroup": "group",
    "diracsetup": "setup",
    "setup": "setup",
}
_LISTS = {
    "inputsandbox": "input_sandbox",
    "inputdata": "input_data",
    "outputdata": "output_data",
    "bannedsites": "banned_sites",
    "bannedsite": "banned_sites",
}
_CPUS = ("numberofprocessors", "minnumberofprocessors", "cpunumber")
PRECEDENCE = (*_TEXTS, *_CPUS)
#: DIRAC works these out from a node's size, so no site is given them by hand.
_DERIVED_TAG = re.compile(r"(?i)MultiProcessor|WholeNode|[0-9]+GB(?:_MAX)?")

_COLLECTION = "a gLite collection or DAG is not DIRAC JDL: put each node in a file of its own"
_HOOK = "gLite's prologues and epilogues are not supported: call it from the executable"
_OLD_PARAMETRIC = 'this is not supported: list the values in Parameters, and refer to them as "%s"'
_REFUSED = {
    "nodes": _COLLECTION,
    "prologue": _HOOK,
    "epilogue": _HOOK,
    "parametricinputdata": _OLD_PARAMETRIC,
    "parametricinputsandbox": _OLD_PARAMETRIC,
    "inputsandboxbaseuri": "gLite's remote sandboxes are not supported: name local files or LFNs",
}


def fields(name: str, value: Value) -> dict[str, Any] | None:
    """The spec's fields, with `executable` and `arguments`; None if the attribute is only kept."""
    match name := name.lower():
        case _ if name in _REFUSED:
            raise BadInput(_REFUSED[name])
        case "type" if _text(value).lower() in ("collection", "dag"):
            raise BadInput(_COLLECTION)
        case "executable":
            return {name: _text(value)}
        case "arguments":
            words = value if isinstance(value, list) else [value]
            return {name: " ".join(_text(word, command=True) for word in words)}
        case "jobtype":
            kind = _text(value)
            if kind.lower() in ("interactive", "mpich", "partitionable", "checkpointable"):
                raise BadInput(f"gLite's {kind} jobs are not supported: remove the attribute")
            # These are gLite's words for what DIRAC calls a user's job.
            return {} if kind.lower() in ("", "normal", "parametric") else {"type": kind}
        case _ if name in _TEXTS:
            return {_TEXTS[name]: text} if (text := _text(value)) else {}
        case _ if name in _LISTS:
            # gLite's OutputData is a list of records.
            if name == "outputdata" and isinstance(value, list) and Record in map(type, value):
                raise BadInput("gLite's records are not supported here: list the files' names")
            return {_LISTS[name]: _entries(value)}
        case "outputsandbox":
            # %j is the job's number, which is not known yet.
            return {"outputs": tuple(entry.replace("%j", "[0-9]*") for entry in _entries(value))}
        case "site" | "sites":
            return {"sites": tuple(site for site in _entries(value) if site.upper() != "ANY")}
        case _ if name in _CPUS:
            return {"cpus": parse_count(_text(value), "the number of processors", 1)}
        case "priority":
            return {"priority": parse_count(_text(value), "the priority")}
        case "executionenvironment":
            variables = _variables(_entries(value, separators=";"))
            return {"env": {key: unquote(text) for key, text in variables.items()}}
        case "environment":
            return {"env": _variables(_entries(value, separators="\0"))}
    return None


def tag_fields(value: Value) -> tuple[dict[str, Any], bool]:
    """Tags choose sites, or say what the job needs. False if some tag has no effect."""
    found: dict[str, Any] = {}
    is_whole = True
    for tag in _entries(value):
        if tag.upper() == "GPU":
            found["gpus"] = 1
        elif tag.endswith("Processors") and tag[0].isdigit():
            found["cpus"] = parse_count(tag.removesuffix("Processors"), "the processors", 1)
        elif _DERIVED_TAG.fullmatch(tag):
            is_whole = False
        else:
            found["tags"] = (*found.get("tags", ()), tag)
    return found, is_whole


def platform_fields(value: Value) -> tuple[dict[str, Any], bool]:
    """The arch, and the system or its release. False if some of the name has no effect."""
    names = [name for name in _entries(value) if name.upper() != "ANY"]
    if len(names) != 1:
        return {}, not names
    found, rest = split_platform(names[0])
    if re.fullmatch(r"[A-Za-z]+[0-9]*", rest):
        return found | {"os": rest}, True
    return found, not rest


def _text(value: Value, *, command: bool = False) -> str:
    if isinstance(value, list) and len(value) == 1 and isinstance(value[0], str):
        value = value[0]
    if not isinstance(value, str):
        raise BadInput('this takes one value, not a list or a record: write it as "value"')
    refuse_placeholder(value, command=command)
    return value.strip()


def _entries(value: Value, separators: str = ",;") -> tuple[str, ...]:
    """A list, flattened. A text alone is a list too, and may hold several entries."""
    if isinstance(value, Record):
        raise BadInput('this takes a list, not a record: write it as {"a", "b"}')
    if isinstance(value, str):
        return tuple(filter(None, map(str.strip, re.split(f"[{separators}]", _text(value)))))
    return tuple(entry for item in value for entry in _entries(item, "\0"))


def _variables(entries: tuple[str, ...]) -> dict[str, str]:
    for entry in entries:
        if not re.match(r"[A-Za-z_]\w*=", entry) or "%00" in entry:
            raise BadInput(f"{entry!r} is not a variable: write NAME=VALUE")
    return dict(entry.partition("=")[::2] for entry in entries)
