import pytest

from jobledger.domain.errors import BadInput, NotFound
from jobledger.domain.job.spec import Spec


@pytest.fixture
def put(ledger, workdir):
    def store(text, owner=None):
        (workdir / "in").write_text(text)
        return ledger.put_sandbox("in", owner=owner)

    return store


@pytest.fixture
def days_pass(sql):
    query = """WITH stamps AS (UPDATE jobledger.blobs SET wanted_at = wanted_at - %(span)s)
               UPDATE jobledger.sandboxes SET stored_at = stored_at - %(span)s"""
    return lambda days: sql(query, {"span": int(days * 86_400_000_000)})


def test_a_sandbox_that_was_never_assigned_is_purged_after_15_days(ledger, put, days_pass):
    unused, assigned = put("unused"), put("assigned")
    ledger.submit(Spec(command=("true",), input_sandbox=(assigned,)))
    days_pass(14.9)
    recent = put("recent")
    assert {each.name for each in ledger.port.sandboxes()} == {unused, assigned, recent}
    days_pass(0.2)
    put("recent")
    assert {each.name for each in ledger.port.sandboxes()} == {assigned, recent}
    with pytest.raises(NotFound):
        list(ledger.port.read_file(unused))


def test_a_purge_keeps_contents_that_another_owner_has(ledger, put, days_pass):
    name = put("shared", "ann")
    days_pass(16)
    assert put("shared", "bob") == name
    assert [each.owner for each in ledger.port.sandboxes()] == ["bob"]
    assert b"shared" in b"".join(ledger.port.read_file(name))


def test_a_sandbox_over_the_limit_is_refused(ledger, put):
    ledger.set_policy(max_sandbox_size=100)
    with pytest.raises(BadInput, match="max_sandbox_size"):
        put("x" * 101)
