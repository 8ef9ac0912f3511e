"""Pipelines and models as resources."""

import json

from tests.adapters.http.rest.conftest import SPACE
from tests.conftest import REPOSITORY

TRAIN = {
    "name": "train",
    "parameters": {"score": 0.5},
    "steps": {
        "fit": {
            "command": """echo '{"score":' ${{ parameters.score }} '}' > report.json""",
            "property_files": {"report": "report.json"},
        },
        "good": {
            "if": "steps.fit.files.report.score > 0.8",
            "then": {"publish": {"register": {"group": "wine"}}},
            "else": {"give-up": {"fail": "too poor"}},
        },
    },
}


def one(**step):
    return {"pipeline": {"steps": {"a": step}}}


def test_a_pipeline_runs_and_reads_as_on_the_command_line(ann, client, ledger, cli):
    started = ann("POST /v1/pipelines", {"pipeline": TRAIN, "parameters": {"score": 0.9}}, 201)
    assert (started["id"], started["owner"], started["warnings"]) == ("1", "ann", [])
    before = ledger.port.head()
    ledger.work(until_idle=True)
    shown, steps = ann("GET /v1/pipelines/1"), list(ann.all("GET /v1/pipelines/1/steps", limit=1))
    assert shown["state"] == "succeeded"
    assert [shown | {"steps": steps}] == cli.json("pipeline show", 1)
    assert list(ann.all("GET /v1/pipelines")) == cli.json("pipeline list")
    assert ann("GET /v1/pipelines/1", params={"position": before})["state"] == "running"
    assert [ann("GET /v1/models/wine/1")] == cli.json("model show", "wine", 1)
    assert client("vic", "viewer")("GET /v1/pipelines/1")["parameters"] == {"score": "(hidden)"}
    ann.refusal("GET /v1/pipelines/2/steps", status=404)


def test_its_owner_stops_and_retries_it(ann, client, ledger):
    ann("POST /v1/pipelines", one(command="true"))
    bob = client("bob")
    bob.refusal("POST /v1/pipelines/1/stop", status=403)
    assert "steps that run" in ann.refusal("POST /v1/pipelines/1/retry", status=409)
    assert ann("POST /v1/pipelines/1/stop", {"reason": "lunch"})["reason"] == "lunch"
    bob.refusal("POST /v1/pipelines/1/retry", status=403)
    assert ann("POST /v1/pipelines/1/retry")["state"] == "running"
    ledger.work(until_idle=True)
    assert "no step 'b'" in ann.refusal("POST /v1/pipelines/1/retry", {"start": "b"}, 404)
    ann("POST /v1/pipelines/1/retry", {"start": "a"})
    assert [step["job"] for step in ann.all("GET /v1/pipelines/1/steps")] == ["3"]


def test_variables_come_only_from_the_request(ann, ledger):
    body = one(command="echo $KEY", inherit_env=["KEY"])
    assert "step a: inherit_env has nothing" in ann.refusal("POST /v1/pipelines", body)
    ann("POST /v1/pipelines", body | {"environment": {"KEY": "first"}})
    ann("POST /v1/pipelines/1/stop")
    assert "`environment`" in ann.refusal("POST /v1/pipelines/1/retry")
    ann("POST /v1/pipelines/1/retry", {"environment": {"KEY": "second"}})
    ledger.work(until_idle=True)
    assert ann("GET /v1/jobs/2/logs") == b"second\n"


def test_nothing_of_the_servers_machine_goes_into_it(ann, ledger, workdir):
    (workdir / "space.json").write_text(json.dumps(SPACE))
    tune = {"search_space": str(workdir / "space.json"), "trial": {"command": "true"}}
    assert "give the space itself" in ann.refusal("POST /v1/pipelines", one(tune=tune))
    inputs = one(command="true", inputs=[str(workdir / "space.json")])
    assert "only SB: and LFN:" in ann.refusal("POST /v1/pipelines", inputs)
    mapped = one(command="true") | {"maps": {"s3://a": "~"}}
    assert "absolute path, not '~'" in ann.refusal("POST /v1/pipelines", mapped)
    ann("POST /v1/pipelines", one(command="true", chdir="~"))
    assert '"chdir":"/~"' in ann.send("GET /v1/events").text
    ann("POST /v1/pipelines/1/stop")
    ann("POST /v1/pipelines", one(command="ls -A"))
    ann("POST /v1/pipelines", one(tune=tune | {"search_space": SPACE, "max_trials": 1}))
    ledger.work(until_idle=True)
    assert (ann("GET /v1/jobs/2")["state"], ann("GET /v1/jobs/2/logs")) == ("succeeded", b"")
    assert ann("GET /v1/jobs/3")["exit_code"] == 0


def test_steps_share_files_in_a_directory_that_is_named(ann, ledger, workdir):
    steps = {
        "read": {"command": "cat a", "reads": ["a"]},
        "write": {"command": "echo hi > a", "writes": ["a"]},
    }
    assert "give it a chdir" in ann.refusal("POST /v1/pipelines", {"pipeline": {"steps": steps}})
    ann("POST /v1/pipelines", {"pipeline": {"steps": steps, "defaults": {"chdir": str(workdir)}}})
    ledger.work(until_idle=True)
    assert ann("GET /v1/jobs/2/logs") == b"hi\n"


def test_a_sagemaker_definition_starts_with_its_redirections(ann, ledger):
    definition = json.loads((REPOSITORY / "examples/sagemaker/pipeline.json").read_text())
    body = {"pipeline": definition | {"Extra": 1}, "on_host": True, "max_memory": "1gb"}
    assert "is not mapped" in ann.refusal("POST /v1/pipelines", body)
    started = ann("POST /v1/pipelines", body | {"maps": {"s3://wine": "/data"}})
    assert started["warnings"] == ["pipeline: Extra: kept for an export, and not used"]
    assert ledger.port.pipelines.get(1).created.placement.most.memory == 1 << 30


def test_a_fault_is_named_and_nothing_is_stored(ann):
    for body, said in [
        ({"pipeline": {"pegasus": "5.0", "jobs": []}}, "give a native pipeline"),
        (one(comand="true"), "steps.a.comand: this kind of step has no such field"),
        (one(command="true", cpus="many"), "cpus"),
        (one(command="true", after="a"), "cycle"),
        (one(function="a:b", args=json.loads("[" * 200 + "]" * 200)), "nested more than"),
        (one(command="a\0b"), "NUL"),
        ({"pipeline": TRAIN, "parameters": {"score": "high"}}, "score"),
        ({"pipeline": TRAIN, "max_memory": "lots"}, "lots"),
    ]:
        assert said in ann.refusal("POST /v1/pipelines", body)
    assert ann("GET /v1/pipelines")["items"] == []


def test_a_page_of_steps_names_what_they_need_on_other_pages(ann):
    steps = {f"s{number}": {"command": "true", "after": "s0"} for number in range(1, 4)}
    ann("POST /v1/pipelines", {"pipeline": {"steps": {"s0": {"command": "true"}} | steps}})
    page = ann("GET /v1/pipelines/1/steps?after=1&limit=1")
    assert [(it["name"], it["needs"]) for it in page["items"]] == [("s2", ["s0"])]
    assert page["next"] == "2"


def test_models_are_listed_and_decided_by_their_groups_owner(ann, client, eve, cli):
    for group in ("wine", "team/é", "wine"):
        ann("POST /v1/pipelines", one(register={"group": group}))
    assert list(ann.all("GET /v1/models", limit=1)) == cli.json("model list")
    assert "is ann's" in client("bob").refusal("POST /v1/models/wine/2/approve", status=403)
    approved = ann("POST /v1/models/wine/2/approve", {"reason": "checked"})
    assert (approved["decided_by"], approved["reason"]) == ("ann", "checked")
    assert eve("POST /v1/models/wine/1/reject")["approval"] == "Rejected"
    assert list(ann.all("GET /v1/models", group="wine", approval="Approved")) == [approved]
    assert ann.send("POST /v1/models/team/é/1/approve").json()["group"] == "team/é"
    ann.refusal("GET /v1/models/wine/3", status=404)
    ann.refusal("GET /v1/models?after=wine")
