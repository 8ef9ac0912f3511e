"""Good requests with one value at an edge. Requests that are all random seldom get far."""

from copy import deepcopy

from tests.adapters.http.rest.conftest import SPACE

INTEGERS = [0, -1, 2**31, 2**53 - 1, -(2**53) + 1, 2**62, 2**63 - 1, -(2**63), 10**30]
NUMBERS = [0.0, -1.0, 1e-320, 1e18, 1e308, -1e308]
TEXTS = ["", "a\0b", "é" * 3000, "%s'\"\\{x}", "0001-01-01", "9999-12-31T23:59", "9" * 400 + "d"]
EDGES = {"integer": INTEGERS, "number": NUMBERS, "string": TEXTS, "boolean": [True, False]}
_ANYTHING = [None, 10**30, "a\0b", [], {}, [[None]], {"a\0b": {"": 1e308}}]

_HERE = {"user": "ann", "group": "ann", "host": "a", "directory": "/", "env": {}}
_SPEC, _AT = {"command": ["true"]}, 1_700_000_000_000_000
_ROOM = {"cpus": 1, "memory": 1 << 30, "gpus": 0}
_SEEN = {"sighting": {"submitted_at": _AT}}
_RECORD = {
    "line": 1,
    "native_id": "NEW",
    "facts": [{"type": "job.succeeded", "occurred_at": _AT, "data": _SEEN}],
}
_END = {"type": "ended", "job": "HELD", "attempt": 1, "at": _AT}
_SOURCE = {"site": "old", "file": "a", "format": "swf"}

#: Where the plainest request that the schema allows would be refused.
GOOD = {
    "/v1/jobs": _SPEC,
    "/v1/experiments": {"search_space": SPACE},
    "/v1/experiments/{id}/trials/{number}/tell": {"steps": [1]},
    "/v1/pipelines": {"pipeline": {"steps": {"a": _SPEC}}},
    "/v1/sites": {"name": "NEW"},
    "/v1/tokens": {"name": "NEW", "role": "viewer"},
    "/v1/webhooks": {"name": "NEW", "url": ""},
    "/v1/jobs/hold": {"filter": {"name": ["none"]}},
    "/v1/port/submit": {"submission": {"specs": [_SPEC], "context": _HERE}},
    "/v1/port/join": {
        "joined": {"site": "local", "user": "ann", "host": "a", "pid": 1, "capacity": _ROOM}
    },
    "/v1/port/sync": {"sync": {"worker": "WORKER", "batch": 0, "reports": [_END]}},
    "/v1/port/experiments.start": {"launch": {"plan": {"search_space": SPACE}, "context": _HERE}},
    "/v1/port/pipelines.start": {
        "kickoff": {"definition": {"steps": [{"name": "a", "job": _SPEC}]}, "context": _HERE}
    },
    "/v1/port/access.grant": {"grant": {"name": "NEW", "role": "viewer", "expires_at": 2**52}},
    "/v1/port/feeds.add_webhook": {"wanted": {"name": "NEW", "url": ""}},
    "/v1/port/add_sites": {"wanted": {"NEW": {}}, "user": "ann", "update": True},
    "/v1/port/imports.deliver": {
        "delivery": {
            "id": "import-NEW",
            "source": _SOURCE,
            "records": [_RECORD],
            "nodes": [],
            "dialect": None,
            "finished": None,
            "only_news": False,
        }
    },
}
_PLAIN = {"integer": 1, "number": 1.0, "string": "1", "boolean": False, "null": None}
_NAMED = {
    "site": "local",
    "name": "local",
    "worker": "WORKER",
    "job": "HELD",
    "experiment": 2,
    "number": 0,
}


class Edges:
    def __init__(self, schemas):
        self._schemas = schemas

    def _choices(self, schema):
        if "$ref" in schema:
            return self._choices(self._schemas[schema["$ref"].rpartition("/")[2]])
        if union := schema.get("anyOf") or schema.get("oneOf"):
            return [choice for each in union for choice in self._choices(each)]
        if isinstance(schema.get("type"), list):
            return [schema | {"type": kind} for kind in schema["type"]]
        return [schema]

    def plain(self, schema, name=None):
        if schema.get("$ref", "").endswith(("/Spec", "/JobSpec")):
            return _SPEC
        choices = self._choices(schema)
        it = next((each for each in choices if each.get("type") != "null"), choices[0])
        if "enum" in it:
            return it["enum"][0]
        if it.get("type") == "object":
            fields = it.get("properties", {})
            return {key: self.plain(fields[key], key) for key in it.get("required", ())}
        if it.get("type") == "array":
            return [self.plain(each) for each in it.get("prefixItems", ())]
        return _NAMED.get(name, _PLAIN.get(it.get("type")))

    def of(self, schema, good=None):
        """Each value that differs from a good one in one place."""
        if good is None and "Spec" in str(schema.get("anyOf")):
            good = _SPEC
        for it in self._choices(schema):
            kind, start = it.get("type"), self.plain(it)
            if type(good) is type(start) and _has_tag(good, it):
                start = good
            if "enum" in it:
                yield from it["enum"]
            elif kind == "object":
                yield from self._of_object(it, start)
            elif kind == "array" and "prefixItems" in it:
                for at, part in enumerate(it["prefixItems"]):
                    yield from ([*start[:at], each, *start[at + 1 :]] for each in self.of(part))
            elif kind == "array":
                yield []
                yield from ([each] for each in self.of(it.get("items", {}), *start[:1]))
            elif kind != "null":
                yield from deepcopy(EDGES.get(kind, _ANYTHING))

    def _of_object(self, it, start):
        for key, part in it.get("properties", {}).items():
            yield from (start | {key: each} for each in self.of(part, start.get(key)))
        if "properties" not in it:
            part = it.get("additionalProperties") or {}
            part, key = ({} if part is True else part), next(iter(start), "a")
            yield from ({text: self.plain(part)} for text in TEXTS[:4])
            yield from (start | {key: each} for each in self.of(part, start.get(key)))


def _has_tag(good, schema):
    tags = schema.get("properties", {}).get("type", {}).get("enum")
    return not (tags and isinstance(good, dict)) or good.get("type") in tags
