"""The limits that docs/http.md states, and what every answer has."""

import http.client
from contextlib import closing

import pytest
from openapi_spec_validator import validate

from tests.adapters.http.rest.conftest import SPACE, Api, tar_of
from tests.conftest import Served


@pytest.mark.parametrize(
    ("path", "most"),
    [
        ("/v1/jobs", 64 << 20),
        ("/v1/port/submit", 64 << 20),
        ("/v1/port/sync", 64 << 20),
        ("/v1/pipelines", 20 << 20),
        ("/v1/sites", 16 << 20),
        ("/v1/sandboxes", 256 << 20),
        ("/v1/port/put_file", 1 << 30),
    ],
)
def test_a_body_that_says_it_is_too_large_is_refused_unread(served, path, most):
    with closing(http.client.HTTPConnection("127.0.0.1", served.port, timeout=20)) as link:
        headers = {"Authorization": f"Bearer {served.token}", "Content-Length": str(most + 1)}
        link.request("POST", path, headers=headers)
        assert link.getresponse().status == 413


def test_a_body_is_measured_as_it_comes(ann, ledger):
    job = b'{"command": "true"}'
    assert ann("POST /v1/jobs", job.ljust(64 << 20))["id"] == "1"
    unmeasured = iter([job.ljust(64 << 20), b" "])
    assert ann.session.post(f"{ann.url}/v1/jobs", data=unmeasured).status_code == 413
    ledger.set_policy(max_sandbox_size=len(tar_of("a")))
    ann("POST /v1/sandboxes", tar_of("a"))
    ann.refusal("POST /v1/sandboxes", tar_of("a") + b"\0", 413)


def test_batches_and_pages_have_their_limits(ann):
    assert "5000" in ann.refusal("POST /v1/jobs/batch", {"jobs": [{"command": "true"}] * 5001})
    assert ann.send("POST /v1/jobs/batch", {"jobs": [{"command": "true"}] * 5000}).ok
    assert "5000" in ann.refusal("POST /v1/jobs/hold", {"ids": [1] * 5001})
    ann("POST /v1/experiments", {"search_space": SPACE})
    for path in ("jobs", "events"):
        assert len(ann(f"GET /v1/{path}")["items"]) == 100
        assert len(ann(f"GET /v1/{path}?limit=1000")["items"]) == 1000
    for path in ("jobs", "events", "experiments", "experiments/1/trials"):
        assert "1000" in ann.refusal(f"GET /v1/{path}?limit=1001")
        ann.refusal(f"GET /v1/{path}?limit=0")
    assert "5,000" in ann.refusal(
        "POST /v1/port/page", {"wanted": {}, "after": None, "limit": 5001}
    )


def test_a_token_that_asks_too_often_waits_and_no_other_does(cli, ledger, eventually):
    served = Served(cli, "--rate", 3)
    other = ledger.create_token("bob", "viewer").token
    nodes = ledger.create_token("nodes", "worker", site="local").token

    def burst(token, count):
        api = Api(served.url, token, None)
        with api.session:
            return [api.send("GET /v1/whoami") for _ in range(count)]

    answers = burst(served.token, 20)
    assert all(each.ok for each in answers[:3])
    refused = [each for each in answers if not each.ok]
    assert {(each.status_code, each.headers["retry-after"]) for each in refused} == {(429, "1")}
    assert all(each.ok for each in burst(nodes, 30))
    wrong = [each.status_code for each in burst("jl_wrong", 100)]
    assert wrong[:20] == [401] * 20 and 429 in wrong
    assert burst(other, 1)[0].ok
    eventually(lambda: burst(served.token, 1)[0].ok)


def test_every_answer_has_safe_headers_and_every_failure_is_a_problem(ann, client, sql):
    answers = [
        ann.send("GET /v1/jobs"),
        ann.send("GET /v1/openapi.json"),
        ann.send("GET /v1/events/stream", stream=True),
        ann.send("GET /v1/port/watch?work_only=perhaps"),
        client().send("GET /v1/jobs"),
        ann.send("GET /nothing"),
        ann.send("PUT /v1/policy"),
    ]
    sql("ALTER TABLE jobledger.sandboxes RENAME TO lost")
    answers.append(ann.send("GET /v1/sandboxes"))
    assert [each.status_code for each in answers] == [200, 200, 200, 400, 401, 404, 405, 500]
    for each in answers:
        assert each.headers["x-content-type-options"] == "nosniff"
        assert each.headers["cache-control"] == "no-store"
        if not each.ok:
            assert each.headers["content-type"] == "application/problem+json"
            assert each.json()["status"] == each.status_code
    assert "sandboxes" not in answers[-1].text


def test_the_document_is_openapi_and_describes_every_answer(ann):
    validate(ann.document)
    for path, operations in ann.document["paths"].items():
        for operation in operations.values():
            [content] = operation["responses"][min(operation["responses"])]["content"].values()
            assert content["schema"] or path.endswith("/result"), path
            assert ("port" in operation.get("tags", ())) == path.startswith("/v1/port/")
