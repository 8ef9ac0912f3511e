"""What one owner may see of another's pipelines, and do in another's model groups."""

import pytest
from msgspec import json
from msgspec.structs import replace

from jobledger.adapters.client import context
from jobledger.domain.errors import Forbidden
from jobledger.domain.event import PRESENT
from jobledger.domain.pipeline.definition import Definition, Parameter, Step
from jobledger.engine.access.guard import Guard
from jobledger.engine.messages import AuditQuery
from jobledger.engine.pipelines.messages import Kickoff, Review
from tests.engine.pipelines.test_runs import compare, condition, drain, get, job, raw

ME = context.identity()[0]


@pytest.fixture
def guard(ledger):
    def of(name, role="submitter"):
        token = ledger.port.access.authenticate(ledger.create_token(name, role).token)
        return Guard(ledger.port, token)

    return of


@pytest.fixture
def start(ledger):
    def run(*steps, owner=ME, parameters=()):
        by = replace(context.capture(False), user=owner)
        ledger.port.pipelines.start(Kickoff(Definition(steps, "test", parameters), by))

    return run


def register(approval="Approved"):
    request = {"ModelPackageGroupName": "g", "ModelApprovalStatus": approval}
    return Step("register", "RegisterModel", raw(request))


def views(guard):
    one, cut = {"pipeline": 1}, {"cut": PRESENT}
    asked = {
        "pipelines.get": one,
        "pipelines.status": one | cut,
        "pipelines.statuses": cut,
        "pipelines.steps": one | cut | {"after": -1},
        "pipelines.lineage": cut | {"group": "g", "version": 1},
        "audit": {"query": AuditQuery(), "after": 0},
    }
    return {name: json.encode(guard.call(name, each)) for name, each in asked.items()}


def showing(guard):
    return {name for name, text in views(guard).items() if b"SECRET" in text}


@pytest.mark.parametrize(
    ("path", "result"), [("Result", "SECRET"), ("Result.missing", {"SECRET": 1})]
)
def test_a_reason_that_quotes_a_result_is_veiled(guard, start, worker, path, result):
    start(register(), job("a"), condition("c", compare(get(f"Steps.a.{path}"), "LessThan", 3)))
    drain(worker, a=result)
    assert len(showing(guard(ME))) == len(showing(guard("eve", "operator"))) == 6
    assert showing(guard("vic", "viewer")) == set()
    ended = guard(ME, "viewer").audit(AuditQuery(("pipeline.ended",)), 0).events
    assert "SECRET" in ended[0].fact.data.reason


def test_parameters_are_veiled(guard, start):
    checked = condition("c", compare(get("Parameters.key"), "Equals", "x"))
    start(register(), checked, parameters=(Parameter("key", "String", "SECRET"),))
    assert showing(guard(ME)) >= {"pipelines.statuses", "pipelines.lineage", "audit"}
    assert showing(other := guard("bob")) == set()
    assert other.pipelines_get(1).created.parameters == {"key": "(hidden)"}


def test_only_a_groups_owner_approves_in_it(ledger, guard, start):
    for owner in ("ann", "bob", "ann"):
        start(register(), owner=owner)
    models = ledger.models()
    assert [m.approval for m in models] == ["Approved", "PendingManualApproval", "Approved"]
    assert "only ann or an operator" in models[1].reason
    with pytest.raises(Forbidden, match="group g is ann's"):
        guard("bob").pipelines_review(Review("g", 2, "Approved", "bob"))
    approved = guard("ann").pipelines_review(Review("g", 2, "Approved", "ann"))
    assert (approved.approval, bytes(approved.request)) == ("Approved", b"{}")


def test_a_sign_off_on_an_approved_version_is_recorded_once(ledger, start):
    start(register())
    for _ in range(2):
        model = ledger.port.pipelines.review(Review("g", 1, "Approved", "bob", "checked"))
        assert (model.version, model.mark.by, model.mark.reason) == (2, "bob", "checked")
