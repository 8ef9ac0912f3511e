"""Jobledger's own job files, in YAML or JSON: one job, a list of them, or a list under `jobs`."""

import json
import re
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from jobledger.adapters.formats import json_tree, placeholders
from jobledger.adapters.formats.source import Format, Reading, Source
from jobledger.domain.errors import BadInput
from jobledger.domain.job.spec import Origin, Spec

_OUR_KEY = re.compile(r"""(?im)(?:^[ \t-]*|[{,]\s*)["']?(?:command|function|jobs|roles)["']?\s*:""")
_ANY_KEY = re.compile(r"""(?m)\A\s*[{\[]|^[\w"'$-]+[ \t]*:(?:\s|$)""")

#: A job has at least one of these.
_WHAT_RUNS = ("command", "function", "image", "roles")
#: The fields that hold JSON data. Everywhere else, a scalar is text.
_TYPED = ("args", "kwargs")

#: Where a value is: the keys and indices that lead to it.
Place = tuple[str | int, ...]


def recognise(source: Source) -> int:
    return 50 if _OUR_KEY.search(source.text) else 10 if _ANY_KEY.search(source.text) else 0


def read(source: Source) -> Reading:
    specs = [job_spec(source, place, job) for place, job in _jobs(source, _documents(source))]
    if not specs:
        raise source.error(None, "the file has no jobs: give a command or a function")
    return Reading("native", specs, [])


def schema() -> dict[str, Any]:
    from jobledger.adapters.client.jobspec import JobSpec

    job: dict[str, Any] = JobSpec.model_json_schema() | {
        "anyOf": [{"required": [key]} for key in _WHAT_RUNS]
    }
    parts = job.pop("$defs")
    job["properties"]["$schema"] = {"type": "string"}
    one = {"$ref": "#/$defs/job"}
    many = {"type": "array", "items": one, "minItems": 1}
    properties = {"jobs": many, "$schema": {"type": "string"}}
    under_jobs = {"type": "object", "properties": properties, "required": ["jobs"]}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "A Jobledger job file",
        "anyOf": [one, many, under_jobs | {"additionalProperties": False}],
        "$defs": {"job": job} | parts,
    }


def _documents(source: Source) -> list[Any]:
    from jobledger.adapters.formats import yaml_tree

    try:
        return [json_tree.load(source)]
    except json_tree.NotJson:
        if found := placeholders.as_yaml_value(source.text):
            line, placeholder = found
            raise source.error(line, f"{placeholder} is an unfilled template: fill it in") from None
        return yaml_tree.load(source, typed_under=_TYPED)


def _jobs(source: Source, documents: list[Any]) -> Iterator[tuple[Place, Any]]:
    for number, document in enumerate(documents):
        place: Place = (number,)
        if isinstance(document, dict):
            document.pop("$schema", None)
            if "jobs" in document:
                for key in document.keys() - {"jobs"}:
                    raise _error(source, (*place, key), f"move {key!r} into each job under 'jobs'")
                place, document = (*place, "jobs"), document["jobs"]
        if isinstance(document, list):
            yield from (((*place, index), job) for index, job in enumerate(document))
        elif document is not None:
            yield place, document


def job_spec(source: Source, place: Place, job: Any) -> Spec:
    from pydantic import ValidationError

    from jobledger.adapters.client.jobspec import FROM_FILE, JobSpec, describe, faults

    if not isinstance(job, dict):
        raise _error(source, place, "a job is a mapping, such as {command: [echo, hi]}")
    if not {key.lower() for key in job}.intersection(_WHAT_RUNS):
        raise _error(source, place, "this is not a job: a job has a 'command' or a 'function'")
    try:
        given = {
            key: value if key in _TYPED else _as_text(value)
            for key, value in job.items()
            if value is not None
        }
        spec = JobSpec.model_validate(given, context=FROM_FILE).to_spec()
    except ValidationError as invalid:
        first = faults(invalid)[0]
        message = describe(first)
        if first["type"] == "string_type":
            message += ": put it in quotes"
        raise _error(source, (*place, *first["loc"]), message) from None
    except BadInput as error:
        raise _error(source, (*place, "args"), str(error)) from None
    return replace(spec, origin=Origin("native", source.path))


def _as_text(value: Any) -> Any:
    """JSON's `true` as YAML's is read: a word, unless its field wants a truth value."""

    if isinstance(value, dict):
        return {key: _as_text(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_as_text, value))
    return json.dumps(value) if isinstance(value, bool) else value


def _error(source: Source, place: Place, message: str) -> BadInput:
    from jobledger.adapters.formats import yaml_tree

    return source.error(yaml_tree.line_of(source, place), message)


FORMAT = Format(recognise, read)
