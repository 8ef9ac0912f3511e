"""One submitter's directory in storage is closed to the others."""

from tests.adapters.http.rest.conftest import SPACE

BOBS = "/local/user/b/bob/67/d.txt"
TRESPASSES = [
    {"inputs": [f"LFN:{BOBS}"]},
    {"inputs": ["lfn:/local/./user/b/./bob/67/d.txt"]},
    {"input_data": [f" {BOBS}"], "vo": "local"},
    {"output_data": [f"LFN:{BOBS}"]},
    {"output_data": ["/local/user/b/bob/"]},
    {"output_data": ["d.txt"], "vo": "local/user/b/bob/67"},
]


def test_jobs_and_trials_cannot_name_anothers_directory(ann):
    for fields in TRESPASSES:
        job = {"command": "true"} | fields
        assert "bob's directory" in ann.refusal("POST /v1/jobs", job, 403)
        plan = {"search_space": SPACE, "trial": job}
        assert "bob's directory" in ann.refusal("POST /v1/experiments", plan, 403)
    assert ann("GET /v1/jobs")["items"] == []


def test_nor_can_a_pipelines_steps(ann):
    job = {"command": ["true"], "input_data": [BOBS]}
    context = {"user": "ann", "group": "ann", "host": "h", "directory": "/", "env": {}}
    kickoff = {"definition": {"steps": [{"name": "a", "job": job}]}, "context": context}
    answer = ann.send("POST /v1/port/pipelines.start", {"kickoff": kickoff})
    assert answer.status_code == 403 and "bob's directory" in answer.text, answer.text


def test_an_output_directory_cannot_hold_users_directories(ann):
    for lfn in ("/local", "/local/user/", "/local/user/b"):
        job = {"command": "true", "output_data": [lfn]}
        assert "above users' directories" in ann.refusal("POST /v1/jobs", job, 403)


def test_own_and_shared_names_are_open_and_an_operator_may_name_any(client, ann, eve):
    job = {"command": "true", "inputs": [f"LFN:{BOBS}"], "output_data": ["o", "/local/run7/o"]}
    client("bob")("POST /v1/jobs", job)
    eve("POST /v1/jobs", job)
    ann("POST /v1/jobs", job | {"inputs": ["LFN:/local/run7/d.txt"]})
    assert len(eve("GET /v1/jobs")["items"]) == 3
