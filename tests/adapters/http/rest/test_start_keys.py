"""`Idempotency-Key` on the routes that start experiments and pipelines."""

from tests.adapters.http.rest.conftest import SPACE

KEY = {"Idempotency-Key": "nightly"}
BODIES = {
    "experiment": lambda word: {"search_space": SPACE, "trial": {"command": ["echo", word]}},
    "pipeline": lambda word: {"pipeline": {"steps": {"a": {"command": ["echo", word]}}}},
}


def test_a_key_is_its_owners_and_nobody_else_sees_the_digest(client, ann, served):
    bob = client("bob")
    for kind, body in BODIES.items():
        line = f"POST /v1/{kind}s"
        ids = [who(line, body("a"), 201, headers=KEY)["id"] for who in (ann, bob, ann, bob)]
        assert ids == ["1", "2", "1", "2"]
        assert f"belongs to {kind} 2" in bob.refusal(line, body("b"), 409, headers=KEY)
        described = ann.document["paths"][f"/v1/{kind}s"]["post"]["parameters"]
        assert [each["name"] for each in described] == list(KEY)

    # It would confirm a guess at a variable or a parameter.
    own = served.open(ann.token)
    firsts = [*own.audit(type="experiment.started"), *own.audit(type="pipeline.created")]
    states = [it.get(n) for it in (own.port.experiments, own.port.pipelines) for n in (1, 2)]
    assert [bool(event.data.get("digest")) for event in firsts] == [True, False] * 2
    assert [bool(state.digest) for state in states] == [True, False] * 2
