"""Every route, with every role and with no token. The table is written out, and not derived."""

import re

from fastapi.routing import iter_route_contexts

from jobledger.adapters.http.server import app, gate
from tests.adapters.http.rest.conftest import SPACE, tar_of
from tests.engine.conftest import Puppet

#: Viewer, submitter, operator, worker, and nobody: no token.
ROLES = {"v": "viewer", "s": "submitter", "o": "operator", "w": "worker", "n": None}
JOB, EXPERIMENT = {"command": "true"}, {"search_space": SPACE}
STEPS = {"a": JOB, "b": {"register": {"group": "g"}}}

#: Who may, a request that works for them, and its body. `{x=1}` is a path's parameter, and `TURN`
#: is how many roles have been let in before this one. `NEXT` is one more.
RESOURCES = [
    ("vsown", "GET /v1/openapi.json"),
    ("vsown", "GET /healthz"),
    ("vsown", "GET /readyz"),
    ("vso", "GET /metrics"),
    ("vsow", "GET /v1/whoami"),
    ("vso", "GET /v1/jobs"),
    ("vso", "GET /v1/jobs/counts"),
    ("vso", "GET /v1/jobs/{id=1}"),
    ("vso", "GET /v1/jobs/{id=1}/history"),
    ("vso", "GET /v1/jobs/{id=1}/why"),
    ("vso", "GET /v1/jobs/{id=1}/logs"),
    ("vso", "GET /v1/jobs/{id=1}/outputs"),
    ("vso", "GET /v1/jobs/{id=1}/outputs/{name=a}"),
    ("vso", "GET /v1/jobs/{id=1}/result"),
    ("so", "POST /v1/jobs", JOB),
    ("so", "POST /v1/jobs/batch", {"jobs": [JOB]}),
    ("so", "POST /v1/jobs/hold", {"ids": [2]}),
    ("so", "POST /v1/jobs/{id=2}/hold"),
    ("so", "POST /v1/jobs/release", {"ids": [2]}),
    ("so", "POST /v1/jobs/{id=2}/release"),
    ("so", "POST /v1/jobs/cancel", {"ids": ["3", "3[0]", "3[1]"]}),
    ("so", "POST /v1/jobs/{id=2}/cancel"),
    ("so", "POST /v1/jobs/rerun", {"ids": [2]}),
    ("so", "POST /v1/jobs/{id=3[TURN]}/rerun"),
    ("vso", "GET /v1/sandboxes"),
    ("so", "POST /v1/sandboxes", tar_of("a")),
    ("vso", "GET /v1/events"),
    ("vso", "GET /v1/events/stream"),
    ("vso", "GET /v1/usage"),
    ("vso", "GET /v1/sites"),
    ("vso", "GET /v1/sites/{name=local}"),
    ("o", "POST /v1/sites", {"name": "far"}),
    ("o", "PATCH /v1/sites/{name=far}", {"state": "banned"}),
    ("vso", "GET /v1/limits"),
    ("o", "PATCH /v1/limits", {"set": ["max_run=[u:ann=4]"]}),
    ("vso", "GET /v1/policy"),
    ("o", "PATCH /v1/policy", {"retries": 1}),
    ("o", "POST /v1/clean", {"dry_run": True, "keep_output": 0}),
    ("so", "POST /v1/experiments", EXPERIMENT),
    ("so", "POST /v1/experiments/{id=1}/ask"),
    ("so", "POST /v1/experiments/{id=1}/trials/{number=TURN}/tell", {"final": 1}),
    ("so", "PATCH /v1/experiments/{id=1}", {"max_trials": 9}),
    ("so", "POST /v1/experiments/{id=1}/stop"),
    ("so", "POST /v1/experiments/{id=1}/resume"),
    ("vso", "GET /v1/experiments"),
    ("vso", "GET /v1/experiments/{id=1}"),
    ("vso", "GET /v1/experiments/{id=1}/best"),
    ("vso", "GET /v1/experiments/{id=1}/trials"),
    ("vso", "GET /v1/experiments/{id=1}/trials/{number=0}"),
    ("so", "POST /v1/pipelines", {"pipeline": {"steps": STEPS}}),
    ("so", "POST /v1/pipelines/{id=NEXT}/stop"),
    ("so", "POST /v1/pipelines/{id=NEXT}/retry"),
    ("vso", "GET /v1/pipelines"),
    ("vso", "GET /v1/pipelines/{id=1}"),
    ("vso", "GET /v1/pipelines/{id=1}/steps"),
    ("vso", "GET /v1/models"),
    ("vso", "GET /v1/models/{group=g}/{version=1}"),
    ("so", "POST /v1/models/{group=g}/{version=1}/approve"),
    ("so", "POST /v1/models/{group=g}/{version=1}/reject"),
    ("o", "GET /v1/tokens"),
    ("o", "POST /v1/tokens", {"name": "cat", "role": "viewer"}),
    ("o", "DELETE /v1/tokens/{id=cat}"),
    ("o", "POST /v1/webhooks", {"name": "hook"}),
    ("o", "GET /v1/webhooks"),
    ("o", "GET /v1/webhooks/{name=hook}"),
    ("o", "POST /v1/webhooks/{name=hook}/retry"),
    ("o", "POST /v1/webhooks/{name=hook}/reset", {"after": "now"}),
    ("o", "POST /v1/webhooks/{name=hook}/rotate"),
    ("o", "DELETE /v1/webhooks/{name=hook}"),
    ("vsow", "GET /v1/port/watch"),
    ("vsow", "GET /v1/port/live_output?id=4&attempt=1&stream=stdout"),
    ("o", "GET /v1/port/proof.export"),
    ("vsow", "GET /v1/port/read_file?digest=DIGEST&job=4"),
    ("sow", "POST /v1/port/put_file", b"a"),
    ("so", "POST /v1/port/put_sandbox", tar_of("a")),
]
#: These get a body that none takes, so a role that is let in hears of that, and nothing changes.
OPERATIONS = {
    "vsow": "access.identity backlog experiments.trial jobs now sites",
    "vso": """
        audit count detail head limits newest page policy replay resolve sandboxes steps why
        workers imports.listing past.catch_up past.count past.newest past.page past.sites
        past.allocations past.totals
        past.time_of past.usage past.what_if past.workers experiments.best experiments.curve
        experiments.get experiments.overview experiments.overviews
        experiments.trials feeds.drop_subscription feeds.lags feeds.reset_subscription feeds.save
        feeds.subscribe feeds.subscriptions pipelines.get pipelines.lineage pipelines.models
        pipelines.status pipelines.statuses pipelines.steps""",
    "so": """
        control submit tidy experiments.ask experiments.start experiments.steer
        experiments.tell pipelines.retry pipelines.review pipelines.start pipelines.stop""",
    "sow": "join leave sync",
    "o": """
        access.grant access.revoke access.tokens add_sites change_limits rebuild set_policy
        set_site imports.deliver imports.retract past.compare past.rebuild proof.catch_up
        proof.tree_head proof.verify feeds.add_webhook feeds.remove_webhook feeds.reset_webhook
        feeds.retry_webhook feeds.rotate_webhook feeds.webhook feeds.webhooks
        retention.clean retention.keep_up""",
}
PORT = [
    (roles, f"POST /v1/port/{name}", {"nonsense": 1})
    for roles, names in OPERATIONS.items()
    for name in names.split()
]


def route_of(line):
    return re.sub(r"=[^/]*\}", "}", line.partition("?")[0])


def test_every_route_has_a_row():
    routes = iter_route_contexts(app.create(None, gate.Limits()).routes)
    served = [f"{m} {each.path_format}" for each in routes for m in each.methods - {"HEAD"}]
    assert sorted(route_of(row[1]) for row in RESOURCES + PORT) == sorted(served)


def test_every_route_lets_in_its_roles_and_no_others(client, ledger, served, nowhere):
    """All the tokens are one name's, so that only the role tells them apart."""
    apis = {
        letter: client(role and "ann", role, **({"site": "local"} if role == "worker" else {}))
        for letter, role in ROLES.items()
    }
    apis["s"]("POST /v1/jobs", {"command": "echo > a", "outputs": "a"})
    ledger.work(until_idle=True)
    digest = apis["s"]("POST /v1/sandboxes", tar_of("b"))["name"]
    jobs = [JOB | {"hold": True}, JOB | {"hold": True, "array": "0-1"}, JOB | {"inputs": digest}]
    apis["s"]("POST /v1/jobs/batch", {"jobs": jobs})
    assert Puppet(served.open(apis["w"].token).port).claim() == ["4"]

    for roles, line, *body in RESOURCES + PORT:
        body = body[0] if body else None
        if line == "POST /v1/webhooks":
            body = body | {"url": nowhere}
        request = re.sub(r"\{\w+=([^/]*)\}", r"\1", line).replace("DIGEST", digest)
        for letter, api in apis.items():
            turn = max(roles.find(letter), 0)
            asked = request.replace("TURN", str(turn)).replace("NEXT", str(turn + 1))
            with api.send(asked, body, stream=True) as answer:
                if letter not in roles:
                    assert answer.status_code == (401 if letter == "n" else 403), (line, letter)
                    assert letter == "n" or "takes the role" in answer.text, (line, letter)
                elif body == {"nonsense": 1}:
                    assert "unknown field `nonsense`" in answer.text, (line, letter)
                else:
                    assert answer.ok, (line, letter, answer.text)
                    if not line.endswith(("/stream", "/openapi.json")):
                        api.checked(asked, answer)


def test_the_document_states_each_routes_roles(ann):
    for roles, line, *_ in RESOURCES[1:] + PORT:
        method, path = route_of(line).split()
        operation = ann.document["paths"][path][method.lower()]
        wanted = set() if "n" in roles else {ROLES[letter] for letter in roles}
        assert set(operation.get("x-roles", ())) == wanted, line
        assert ("security" in operation) == bool(wanted), line
