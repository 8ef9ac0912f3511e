"""Sites, rules, tokens and experiments as resources."""

import pytest

from tests.adapters.http.rest import edges
from tests.adapters.http.rest.conftest import SPACE


def test_a_site_is_added_drained_and_opened_to_others(eve, ledger):
    before = ledger.port.head()
    site = {"name": "far", "memory": "2gb", "tags": ["ssd"], "storage": "/data"}
    assert eve("POST /v1/sites", site, 201)["memory_bytes"] == 2 << 30
    eve.refusal("POST /v1/sites", site, 409)
    assert "memory" in eve.refusal("POST /v1/sites", {"name": "near", "memory": "lots"})
    change = {"state": "draining", "reason": "cooling", "allow_owners": ["ann"]}
    changed = eve("PATCH /v1/sites/far", change)
    assert (changed["state"], changed["state_by"]) == ("draining", "eve")
    assert set(changed["owners"]) == {"ann", "eve"}
    assert "not exist yet" in eve.refusal(f"GET /v1/sites/far?position={before}", status=404)
    assert "no site" in eve.refusal("GET /v1/sites/near", status=404)


def test_only_the_rules_that_are_given_change(eve, ledger):
    ledger.set_policy(vo="lab", retries=2)
    policy = eve("PATCH /v1/policy", {"vo": None, "backoff": 9})
    assert (policy["vo"], policy["backoff"], policy["retries"]) == (None, 9, 2)
    assert "retrys" in eve.refusal("PATCH /v1/policy", {"retrys": 1})
    [limit] = eve("PATCH /v1/limits", {"set": ["max_run=[u:ann=4]"]})["items"]
    assert (limit["amount"], limit["set_by"]) == (4, "eve")
    assert eve("PATCH /v1/limits", {"unset": ["max_run"]})["items"] == []


def test_a_token_is_granted_and_revoked(eve):
    made = eve("POST /v1/tokens", {"name": "nodes", "role": "worker", "site": "local"}, 201)
    header = {"headers": {"Authorization": f"Bearer {made['token']}"}}
    assert eve("GET /v1/whoami", **header) == {"name": "nodes", "role": "worker", "site": "local"}
    assert made["token"] not in repr(eve("GET /v1/tokens"))
    assert eve(f"DELETE /v1/tokens/{made['id']}?reason=lost")["items"][0]["reason"] == "lost"
    eve.refusal("GET /v1/whoami", status=401, **header)


def test_an_experiment_runs_its_trials_as_jobs(ann, client, ledger, cli):
    trial = {"command": 'echo "jobledger-final: $PARAM_x"'}
    ann("POST /v1/experiments", {"search_space": SPACE, "trial": trial, "max_trials": 2}, 201)
    client("bob").refusal("POST /v1/experiments/1/stop", status=403)
    assert ann("POST /v1/experiments/1/stop", {"reason": "lunch"})["reason"] == "lunch"
    assert ann("POST /v1/experiments/1/resume", {"max_trials": 3})["state"] == "running"
    assert ann("PATCH /v1/experiments/1", {"concurrency": 2})["max_trials"] == 3
    ledger.work(until_idle=True)
    assert [ann("GET /v1/experiments/1")] == cli.json("experiment show", 1)
    assert list(ann.all("GET /v1/experiments")) == cli.json("experiment list")
    assert [ann("GET /v1/experiments/1/trials/2")] == cli.json("experiment trials", "1.2")
    trials = list(ann.all("GET /v1/experiments/1/trials", limit=2))
    assert trials == cli.json("experiment trials", 1) and len(trials) == 3
    best = ann("GET /v1/experiments/1/best?top=2")["items"]
    assert best == sorted(trials, key=lambda each: each["parameters"]["x"])[:2]
    assert ann("GET /v1/jobs/1.2")["id"] == trials[2]["job"]


def test_a_program_asks_and_tells(ann):
    for _ in range(3):
        ann("POST /v1/experiments", {"search_space": SPACE, "max_trials": 2})
    assert [each["id"] for each in ann.all("GET /v1/experiments", limit=1)] == ["1", "2", "3"]
    first, second = (ann("POST /v1/experiments/1/ask")["trial"] for _ in range(2))
    assert (first["number"], second["state"]) == (0, "running")
    tell = "POST /v1/experiments/1/trials/0/tell"
    for _ in range(2):
        assert ann(tell, {"steps": [3, {"default": 2, "lr": 1}], "first_step": 0})["steps"] == 2
    ann.refusal(tell, {"reason": "nothing"})
    told = ann(tell, {"steps": [1], "final": 0})
    assert (told["state"], told["value"]) == ("succeeded", 0)
    assert ann("GET /v1/experiments/1/trials/0")["curve"]["values"] == [3, 2, 1]
    ann("POST /v1/experiments/1/trials/1/tell", {"ending": "failed", "reason": "diverged"})
    [failed] = ann.all("GET /v1/experiments/1/trials", state="failed")
    assert failed["reason"] == "diverged"
    assert ann("POST /v1/experiments/1/ask") == {"trial": None}
    ann.refusal("POST /v1/experiments/1/trials/5/tell", {"final": 1}, 404)


def test_an_experiment_whose_trials_could_not_be_stored_is_not_started(ann):
    plan = {"search_space": SPACE, "trial": {"command": "true", "name": "a\0b"}}
    assert "NUL" in ann.refusal("POST /v1/experiments", plan)
    assert ann("GET /v1/experiments")["items"] == []
    ann("POST /v1/experiments", plan | {"trial": {"command": "true", "name": r"a\u0000b"}})


@pytest.mark.parametrize(
    ("id", "fact", "said"),
    [
        ("policy", {}, "must begin with import-"),
        ("import-a", {"type": "job.released", "data": {}}, "with a sighting"),
        ("import-a", {"data": {}}, "with a sighting"),
        ("import-a", {"occurred_at": 1 << 62}, "a time"),
    ],
)
def test_an_import_holds_only_what_a_scheduler_could_have_said(eve, ledger, id, fact, said):
    fact = {"type": "job.succeeded", "occurred_at": 1, "data": {"sighting": {}}} | fact
    good = edges.GOOD["/v1/port/imports.deliver"]["delivery"]
    delivery = good | {"id": id, "records": [{"line": 1, "native_id": "1", "facts": [fact]}]}
    head = ledger.port.head()
    assert said in eve.refusal("POST /v1/port/imports.deliver", {"delivery": delivery})
    assert ledger.port.head() == head


def test_a_trial_that_is_over_takes_only_a_repeat(ann):
    ann("POST /v1/experiments", {"search_space": SPACE})
    done, failed, stopped = (f"POST /v1/experiments/1/trials/{n}/tell" for n in range(3))
    for tell, body in (
        (done, {"steps": [3, {"default": 2, "lr": 1}], "final": 1}),
        (failed, {"ending": "failed", "reason": "diverged"}),
        (stopped, {"ending": "stopped"}),
    ):
        ann("POST /v1/experiments/1/ask")
        assert ann(tell, body) == ann(tell, body)
    assert ann(done, {"steps": [3], "first_step": 0})["value"] == 1
    for other in (
        {"final": 2},
        {"final": {"default": 1, "lr": 1}},
        {"steps": [9], "final": 1},
        {"steps": [9], "first_step": 2},
        {"steps": [9]},
        {"ending": "failed"},
    ):
        assert "already succeeded" in ann.refusal(done, other, 409)
    assert "already failed" in ann.refusal(failed, {"final": 1}, 409)
    assert ann(stopped, {"final": 1})["state"] == "stopped"
