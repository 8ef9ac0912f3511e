"""Schemathesis against the real server. FUZZ_EXAMPLES=300 makes it a long run.

No job that it makes up is ever run: the only workers after the start are puppets.
"""

import json
import os
import random
import re
from copy import deepcopy
from itertools import count, cycle
from urllib.parse import quote

import msgspec
import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, assume, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode

from jobledger import JobSpec
from jobledger.domain.job.events import Sighting
from jobledger.domain.policy.state import Policy
from jobledger.domain.registry import EVENTS
from jobledger.engine.messages import SiteChange
from tests.adapters.http.rest import edges
from tests.adapters.http.rest.conftest import SPACE, tar_of
from tests.engine.conftest import Puppet

LONG = int(os.environ.get("FUZZ_EXAMPLES", "0"))
EDGES = {int: edges.INTEGERS, float: edges.NUMBERS, str: edges.TEXTS}


class Steering:
    """Made-up names find nothing, so some give way to real ones, and some values to edge cases."""

    def __init__(self, worker, nowhere):
        self._nowhere, self._batches = nowhere, count(10)
        jobs = ["1", "2", "3", "4[1]", "4", "5", "6"]
        self._real = {
            "id": [*jobs, "1.0"], "job": jobs, "ids": [["2"], ["3", "4"], []], "worker": [worker],
            "site": ["local"], "name": ["local", "hook"], "experiment": [1, 2], "number": [0, 1],
            "attempt": [1], "first_step": [0], "search_space": [SPACE], "after": [None],
            "pipeline": [{"steps": {"a": {"command": "true"}}}, 1], "version": [1],
            "timezone": ["UTC", "Pacific/Kiritimati"], "by": [["day"], ["month", "cause"]],
        }  # fmt: skip

    def __call__(self, value, chance, key=None):
        if key == "url":
            return self._nowhere
        if key == "batch":
            return next(self._batches)
        if key in self._real and chance.random() < 0.8:
            return chance.choice(self._real[key])
        if isinstance(value, dict):
            return {name: self(each, chance, name) for name, each in value.items()}
        if isinstance(value, list):
            return [self(each, chance) for each in value]
        is_edge = type(value) in EDGES and chance.random() < 0.1
        return chance.choice(EDGES[type(value)]) if is_edge else value


def fill(ledger, ann):
    ann("POST /v1/jobs", {"command": "echo a | tee a", "outputs": "a"})
    ledger.work(until_idle=True)
    job = {"command": "true", "retries": 1000}
    ann("POST /v1/jobs/batch", {"jobs": [job, job, job | {"array": "1-3"}]})
    plan = {"search_space": SPACE, "early_stop": "median"}
    ann("POST /v1/experiments", plan | {"trial": job, "concurrency": 2})
    ann("POST /v1/experiments", plan)
    ann("POST /v1/experiments/2/ask")
    ann("POST /v1/sandboxes", tar_of("a"))
    ann("POST /v1/pipelines", {"pipeline": {"steps": {"a": {"register": {"group": "g"}}}}})


def fuzz(operation, api, steer, examples, failures):
    cases = st.one_of([operation.as_strategy(generation_mode=mode) for mode in GenerationMode])
    statuses = []

    @settings(
        max_examples=examples, deadline=None, database=None, derandomize=not LONG,
        phases=[Phase.generate], suppress_health_check=list(HealthCheck),
    )  # fmt: skip
    @given(cases, st.integers())
    def run(case, seed):
        chance = random.Random(f"{operation.label} {seed}")
        path, query = (steer(dict(it or {}), chance) for it in (case.path_parameters, case.query))
        line, body = (
            f"{case.method} {_path(case.path, path)}",
            getattr(case.body, "data", case.body),
        )
        if isinstance(body, dict | list | int | float | str):
            body = json.dumps(steer(body, chance), default=repr).encode()
        elif not isinstance(body, bytes) or "webhook" in line:
            body = None
        if "revoke" in line or line.startswith("DELETE /v1/tokens"):
            assume("ann" not in f"{line} {body}".lower())
        headers = {name: quote(_text(str(it))) for name, it in (case.headers or {}).items()}
        headers.pop("Authorization", None)
        statuses.append(send(api, line, _query(query), headers, body, failures))

    run()
    return statuses


def send(api, line, query, headers, body, failures):
    with api.send(line, body, params=query, headers=headers, stream=True) as answer:
        if answer.status_code >= 500 or answer.status_code == 401:
            said = re.sub(r"(.)\1{30,}", r"\1…", f"{answer.status_code} {line} {query} {body!r}")
            failures[len(failures)] = said[:1500]
        elif not answer.ok or line != "GET /v1/events/stream":
            # Reading it raises if it was cut short.
            _ = answer.content
        return answer.status_code


def _path(template, values):
    return template.format(**{name: quote(_text(str(it)), safe="") for name, it in values.items()})


def _query(values):
    return {name: _text(it) for name, it in values.items()}


def _text(value):
    if isinstance(value, list):
        return [_text(each) for each in value]
    return None if value is None else str(value).encode(errors="replace").decode()


@pytest.fixture(params=["operator", "submitter", "worker"])
def role(request):
    return request.param


@pytest.fixture
def api(role, client, ledger, nowhere):
    fill(ledger, client("ann"))
    ledger.set_policy(stall_after=10**6)
    ledger.add_webhook("hook", nowhere)
    return client("ann", role, **({"site": "local"} if role == "worker" else {}))


def is_for(role, operation):
    """Other roles are refused before their request is read, and most reading is alike for all."""
    roles = operation.get("x-roles", [role])
    return role in roles and (LONG or role == "operator" or "viewer" not in roles)


def writing_first(method, path):
    """A worker's words count only while it has its jobs, and rules could stop the rest."""
    is_rule = any(word in path for word in ("policy", "limits", "site", "leave", "control"))
    is_ending = path.endswith(("steer", "stop"))
    return not path.endswith("/sync"), method.lower() == "get", is_rule, is_ending


def join(role, served, api):
    return Puppet(served.open(api.token).port, only=(2, 3, 4) if role == "submitter" else None)


@pytest.mark.timeout(7200 if LONG else 180)
def test_schemathesis_finds_no_server_error(role, api, client, ledger, served, cli, nowhere):
    worker = join(role, served, api)
    assert worker.claim()
    steer, failures, statuses = Steering(worker.name, nowhere), {}, []
    found = [it.ok() for it in schemathesis.openapi.from_dict(api.document).get_all_operations()]
    for operation in sorted(found, key=lambda it: writing_first(it.method, it.path)):
        if is_for(role, operation.definition.raw):
            examples = (LONG or 6) * (5 if operation.path.endswith("/sync") else 1)
            statuses += fuzz(operation, api, steer, examples, failures)
    check(statuses, failures)
    check_is_not_poisoned(client, ledger, served, cli)


def requests_at_edges(document, path, operation):
    seen = {"properties": {"sighting": {"$ref": "#/Sighting"}, "outcome": {"$ref": "#/Outcome"}}}
    schemas = deepcopy(document["components"]["schemas"])
    # The document says only that a fact has data.
    schemas["TypedFact"]["properties"] |= {
        "type": {"enum": ["job.succeeded", *EVENTS]},
        "data": seen | {"type": "object"},
    }
    make = edges.Edges(schemas | msgspec.json.schema_components([Sighting])[1])
    schema = operation.get("requestBody", {}).get("content", {}).get("application/json", {})
    schema = schema.get("schema")
    good = schema and (edges.GOOD.get(path) or make.plain(schema))
    named = {"id": 2 if "experiments" in path else "1", "number": 0, "name": "local"}
    named |= {"group": "g", "version": 1}
    named |= {"name": "hook"} if "webhooks" in path else {}
    parameters = operation.get("parameters", ())
    query = {it["name"]: make.plain(it["schema"]) for it in parameters if it["required"]}
    query = {name: value for name, value in query.items() if f"{{{name}}}" not in path}
    for it in parameters:
        for value in make.of(it["schema"]):
            if it["in"] == "query":
                yield named, query | {it["name"]: value}, good
            elif it["in"] == "path":
                yield named | {it["name"]: value}, query, good
    yield from ((named, query, body) for body in (make.of(schema, good) if schema else ()))


@pytest.mark.timeout(7200 if LONG else 180)
def test_no_value_at_an_edge_is_a_server_error(role, api, client, ledger, served, cli, nowhere):
    """A short run takes a sample."""
    ledger.submit(JobSpec(command="true", owner="ann", array=f"1-{900 if LONG else 60}"))
    port, numbers = served.open(api.token).port, count(10)
    worker = Puppet(port, cpus=1000, only=(2, 3, 4, 7) if role == "submitter" else None)
    held, failures, statuses = cycle(worker.claim()), {}, []

    def filled(value, key=None):
        if isinstance(value, dict):
            return {filled(name): filled(each, name) for name, each in value.items()}
        if isinstance(value, list):
            return [filled(each) for each in value]
        if key in ("url", "batch"):
            return nowhere if key == "url" else next(numbers)
        if value in ("NEW", "import-NEW"):
            return value.replace("NEW", f"n{next(numbers)}")
        return {"HELD": job, "WORKER": worker.name}.get(value, value)

    paths = api.document["paths"]
    lines = [(method, path) for path in paths for method in paths[path]]
    for method, path in sorted(lines, key=lambda line: writing_first(*line)):
        if not is_for(role, paths[path][method]) or path.endswith("/batch"):
            continue
        cases = list(requests_at_edges(api.document, path, paths[path][method]))
        size = (
            len(cases)
            if LONG
            else min(len(cases), 2 + len(cases) // (4 if role == "worker" else 40))
        )
        for named, query, body in random.Random(path).sample(cases, size):
            job = next(held)
            line = f"{method.upper()} {_path(path, named)}"
            statuses.append(send(api, line, _query(query), {}, filled(body), failures))
    check(statuses, failures)
    check_is_not_poisoned(client, ledger, served, cli)


def check(statuses, failures):
    print(f"{len(statuses)} requests, {sum(it < 300 for it in statuses)} of them successes")
    assert not failures, "\n".join(failures.values())
    assert sum(it < 300 for it in statuses) > len(statuses) / 5


def check_is_not_poisoned(client, ledger, served, cli):
    eve = client("eve", "operator")
    for path in ("jobs", "jobs?as_of=now", "events?limit=1000", "experiments", "usage?by=day"):
        page = {"next": "0" if "usage" not in path else None}
        assert eve.send(f"GET /v1/{path}").ok, path
        while page["next"]:
            answer = eve.send(f"GET /v1/{path}", params={"after": page["next"]})
            assert answer.ok, path
            page = answer.json()
    for path in ("sites", "limits", "tokens", "webhooks", "sandboxes", "../metrics"):
        assert eve.send(f"GET /v1/{path}").ok, path
    for job in ledger.jobs():
        for path in ("", "/why") if "[" not in job.id else ():
            assert eve.send(f"GET /v1/jobs/{job.id}{path}").ok, job
    cli("verify")

    # First under whatever rules were made up, and then under plain ones.
    ledger.port.set_site(SiteChange("local", allow=("*",), state="open"))
    late = Puppet(served.open(ledger.create_token("nodes", "worker", site="local").token).port)
    for order in late.orders(cpus=10**4):
        late.end(order.job, order.attempt)
    ledger.set_policy(**msgspec.to_builtins(Policy(setup="test")))
    for limit in ledger.limits():
        ledger.unset_limits(limit.limit, site=limit.site)
    ledger.add_site("fresh")
    ledger.set_site("fresh", allow_owners="*")
    ledger.cancel(state="waiting")
    job = ledger.submit(JobSpec(command="true", site="fresh"))
    last = Puppet(served.open(eve.token).port, site="fresh")
    assert job.id in last.claim()
    last.end(job.id)
    assert ledger.job(job.id).state == "succeeded"
    cli("verify")
