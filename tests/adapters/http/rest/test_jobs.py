"""Jobs, sandboxes and events as resources."""

import io
import os
import tarfile

import pytest

from jobledger import JobSpec
from jobledger.domain.errors import BadInput
from jobledger.engine.access import archives
from tests.adapters.http.rest.conftest import tar_of

TRUE = {"command": "true"}


def ids(rows):
    return [row["id"] for row in rows]


def test_a_job_runs_with_its_sandbox_and_gives_what_it_left(ann, client, ledger):
    name = ann("POST /v1/sandboxes", tar_of("./data/in.txt"), 201)["name"]
    command = "mkdir out; cp data/in.txt out/é.txt; echo hello; echo oops >&2"
    job = {"command": command, "inputs": [name], "outputs": ["out/*"]}
    assert ann("POST /v1/jobs", job, 201)["owner"] == "ann"
    ann("POST /v1/jobs", {"function": "operator:add", "args": [[1], [2.5]]})
    assert "has not run" in ann.refusal("GET /v1/jobs/1/logs", status=404)
    ledger.work(until_idle=True)
    assert ann("GET /v1/jobs/1/logs") == b"hello\n"
    assert ann("GET /v1/jobs/1/logs?stream=stderr&start=1&attempt=1") == b"ops\n"
    assert ann("GET /v1/jobs/1/outputs/out/é.txt") == b"input"
    assert ann("GET /v1/jobs/2/result") == [1, 2.5]
    ann.refusal("GET /v1/jobs/1/outputs/in.txt", status=404)
    ann.refusal("GET /v1/jobs/1/logs?attempt=2", status=404)
    for other in (client("bob"), client("vic", "viewer")):
        assert other("GET /v1/jobs/2")["result"] is None
        assert other("GET /v1/sandboxes")["items"] == []
        for path in ("1/logs", "1/outputs", "1/outputs/out/é.txt", "2/result"):
            other.refusal(f"GET /v1/jobs/{path}", status=403)


def test_the_json_is_the_command_lines(eve, cli, ledger, workdir):
    (workdir / "in.txt").touch()
    ledger.submit(JobSpec(command="echo a > a", inputs="in.txt", outputs="a", labels={"k": "v"}))
    ledger.submit(JobSpec(command="false", array="1-2"))
    ledger.work(until_idle=True)
    ledger.set_limits("max_run=[u:PBS_GENERIC=4]")
    for path, words in {
        "jobs": ["list"],
        "jobs?state=failed,held&position=9999": ["list", "--state", "failed"],
        "jobs?label=k=v": ["list", "--label", "k=v"],
        "jobs/1": ["show", 1],
        "jobs/2": ["show", 2],
        "jobs/2[1]/history": ["history", "2[1]"],
        "jobs/2[1]/why": ["why", "2[1]"],
        "jobs/1/outputs": ["outputs", 1],
        "sandboxes": ["sandbox list"],
        "events?type=job.*": ["audit", "--type", "job.*"],
        "usage?by=site,cause": ["usage", "--by", "site,cause"],
        "sites": ["site list"],
        "sites/local": ["site show", "local"],
        "limits": ["limit list"],
        "policy": ["policy show"],
        "tokens": ["token list"],
    }.items():
        got = eve(f"GET /v1/{path}")
        assert (got.get("items") or got.get("rows") or [got]) == cli.json(*words), path


def test_pages_have_every_job_once_now_and_in_the_past(ann, ledger):
    ann("POST /v1/jobs/batch", {"jobs": [TRUE, TRUE | {"array": "1-4"}, TRUE]})
    position = ledger.port.head()
    ann("POST /v1/jobs/2/hold")
    everything = ["1", "2[1]", "2[2]", "2[3]", "2[4]", "3"]
    for limit in (1, 4, 6, 1000):
        assert ids(ann.all("GET /v1/jobs", limit=limit)) == everything
        assert ids(ann.all("GET /v1/jobs", limit=limit, state="waiting")) == ["1", "3"]
        then = ann.all("GET /v1/jobs", limit=limit, state="waiting", position=position)
        assert ids(then) == everything
    assert ann("GET /v1/jobs?limit=6")["next"] is None
    assert ann("GET /v1/jobs/counts") == {"waiting": 2, "held": 4}
    assert ann("GET /v1/jobs/counts?as_of=1h ago") == {}
    assert ann("GET /v1/jobs/counts?known_at=now&array=2") == {"held": 4}
    assert ann("GET /v1/jobs/1?position=1", status=404)["type"].endswith(":not-yet")


def test_event_pages_have_every_match_once(ann, client, ledger):
    for each in (ann, client("bob")) * 3:
        each("POST /v1/jobs/batch", {"jobs": [TRUE] * 4})
    for query in ({}, {"actor": "bob"}, {"job": "7"}, {"type": "submitted", "since": "1h ago"}):
        wanted = [event.position for event in ledger.audit(**query)]
        for limit in (1, 7, 1000):
            assert [
                e["position"] for e in ann.all("GET /v1/events", limit=limit, **query)
            ] == wanted
    head = ledger.port.head()
    assert ann("GET /v1/events?actor=nobody") == {"items": [], "next": None, "position": head}
    assert "another ledger" in ann.refusal(f"GET /v1/events?after={head + 1}", status=409)


def test_a_repeat_with_the_same_key_stores_nothing_more(ann, client, ledger):
    key = {"headers": {"Idempotency-Key": "night-7"}}
    first, second = (ann("POST /v1/jobs/batch", {"jobs": [TRUE] * 2}, **key) for _ in range(2))
    assert first == second
    assert "another key" in ann.refusal("POST /v1/jobs", {"command": "false"}, 409, **key)
    assert client("bob")("POST /v1/jobs", TRUE, **key)["id"] == "3"
    assert ledger.count() == 3


def test_jobs_are_controlled_by_id_and_by_filter(ann, client, ledger):
    ann("POST /v1/jobs/batch", {"jobs": [TRUE | {"name": name} for name in ("a1", "a2", "b")]})
    client("bob")("POST /v1/jobs", TRUE | {"name": "a3"})
    assert ids(ann("POST /v1/jobs/hold", {"filter": {"name": ["a*"]}})["items"]) == ["1", "2"]
    assert ann("POST /v1/jobs/1/release")["items"][0]["state"] == "waiting"
    changes = ann("POST /v1/jobs/cancel", {"ids": [2, "9"], "reason": "wrong"})["items"]
    assert [change["changed"] for change in changes] == [True, False]
    assert ledger.job(2).message == "wrong"
    assert ann("POST /v1/jobs/2/rerun")["items"][0]["state"] == "waiting"
    ann.refusal("POST /v1/jobs/2/rerun", status=409)
    ann.refusal("POST /v1/jobs/9/cancel", status=404)
    ann.refusal("POST /v1/jobs/4/cancel", status=403)
    for body in (
        None,
        {"filter": {}},
        {"filter": {"stat": ["held"], "owner": ["ann"]}},
        {"filter": {"state": [], "owner": ["ann"]}},
        {"filter": {"owner": ["ann"]}, "ids": [1]},
    ):
        ann.refusal("POST /v1/jobs/cancel", body)
    assert ledger.counts() == {"waiting": 4}


def test_bad_input_is_named_and_nothing_is_stored(ann, ledger):
    for line, body, said in (
        ("POST /v1/jobs", {"comand": "true"}, "did you mean 'command'"),
        ("POST /v1/jobs/batch", {"jobs": [TRUE, TRUE | {"memory": "lots"}]}, "jobs[1]"),
        ("POST /v1/jobs", b'{"command": "\xff"}', "cannot be read"),
        ("POST /v1/jobs", b'{"args":' + b"[" * 100_000, "cannot be read"),
        ("POST /v1/jobs?hold=true", TRUE, "takes none"),
        ("GET /v1/jobs?stat=held", None, "no query parameter 'stat'"),
        ("GET /v1/jobs?state=gone", None, "choose from"),
        ("GET /v1/jobs?since=now&since=now", None, "one value"),
        ("GET /v1/jobs?after=x", None, "not a job id"),
        ("GET /v1/usage?timezone=../../etc/passwd", None, "not a time zone"),
    ):
        assert said in ann.refusal(line, body), line
    assert ledger.count() == 0
    assert ann("POST /v1/jobs", b'\xef\xbb\xbf{\r\n"command": "true"}\r\n')["state"] == "waiting"


@pytest.fixture
def marked(monkeypatch):
    """Variables that the server has, if it starts after this."""
    monkeypatch.setenv("PATH", os.environ["PATH"] + ":/marker")
    monkeypatch.setenv("SECRET", "marker")
    monkeypatch.setenv("TZ", "Asia/Tokyo")


def test_nothing_of_the_servers_process_reaches_a_job(marked, eve, ledger, workdir, monkeypatch):
    (workdir / "space.json").write_text('{"x": {"_type": "choice", "_value": [1]}}')
    path, space = str(workdir / "space.json"), {"x": {"_type": "choice", "_value": [1]}}
    for entry in (path, f"{workdir}/*", "."):
        assert "only SB: and LFN:" in eve.refusal("POST /v1/jobs", TRUE | {"inputs": entry})
    trial = {"search_space": space, "trial": TRUE | {"inputs": path}}
    assert "only SB: and LFN:" in eve.refusal("POST /v1/experiments", trial)
    assert "Expected `object`" in eve.refusal("POST /v1/experiments", {"search_space": path})
    assert "nothing to take" in eve.refusal("POST /v1/jobs", TRUE | {"inherit_env": "*"})
    eve.refusal("POST /v1/sites", {"name": "near", "storage": "here"})
    site = eve("POST /v1/sites", {"name": "far", "env": {"A": "${SECRET}"}})["description"]
    assert site == {"executor": "local", "profiles": {"env": {"A": "${SECRET}"}}}

    job = {"command": 'ls; echo "$SECRET$KEY $A"; exit 1', "env": {"A": "${SECRET}"}}
    job |= {"inherit_env": "*", "start_after": "2020-01-01T00:00"}
    eve("POST /v1/jobs/batch", {"jobs": [job], "environment": {"KEY": "hunter2"}})
    shown = eve("GET /v1/jobs/1")
    assert shown["spec"]["start_after"] == "2020-01-01T00:00:00Z"
    assert (shown["context"]["directory"], shown["context"]["env"]) == ("/", {})
    monkeypatch.delenv("SECRET")
    ledger.work(until_idle=True)
    assert eve("GET /v1/jobs/1/logs") == b"hunter2 ${SECRET}\n"
    assert "environment" in eve.refusal("POST /v1/jobs/1/rerun", status=409)
    eve("POST /v1/jobs/1/rerun", {"environment": {"KEY": "hunter3"}})
    ledger.work(until_idle=True)
    assert eve("GET /v1/jobs/1/logs") == b"hunter3 ${SECRET}\n"
    log = repr(list(eve.all("GET /v1/events")))
    assert "marker" not in log and "hunter" not in log
    utc = shown["submitted_at"].removesuffix("Z")
    assert eve(f"GET /v1/jobs/counts?until={utc}") == {}
    assert eve(f"GET /v1/jobs/counts?as_of={utc}") == {"waiting": 1}
    assert eve(f"GET /v1/jobs/counts?since={utc}&until=in 1h") == {"failed": 1}


@pytest.mark.parametrize(
    ("data", "said"),
    [
        (b"", "not a plain tar"),
        (b"words", "not a plain tar"),
        (tar_of("a", mode="w:gz"), "do not compress"),
        (tar_of("a", "b")[:515], "not a plain tar"),
        (tar_of("a")[:1024] + b"x" * 512, "damaged"),
        (tar_of(("a", {"pax_headers": {"comment": "1" * 20_000}})), "header is too large"),
        (tar_of("../a"), "outside"),
        (tar_of("/a"), "outside"),
        (tar_of(("a", {"type": tarfile.SYMTYPE, "linkname": "b"})), "not a plain file"),
        (tar_of("b", ("a", {"type": tarfile.LNKTYPE, "linkname": "b"})), "not a plain file"),
        (tar_of(("a", {"type": tarfile.FIFOTYPE})), "not a plain file"),
        (tar_of(("a", {"pax_headers": {"GNU.sparse.map": "0,5"}})), "not a plain file"),
        (tar_of("a", "a/b"), "both a file and a directory"),
        (tar_of("a/b", "a"), "both a file and a directory"),
        (tar_of("."), "both a file and a directory"),
        (tar_of("é" * 128), "shorten"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_tar_that_a_worker_could_not_unpack_is_refused(data, said):
    with pytest.raises(BadInput, match=said):
        archives.check(io.BytesIO(data))


def test_both_ways_of_uploading_check_the_tar(ann):
    for path in ("/v1/sandboxes", "/v1/port/put_sandbox"):
        assert "outside" in ann.refusal(f"POST {path}", tar_of("../a"))
    ann.refusal("POST /v1/sandboxes?owner=bob", tar_of("a"), 403)
    assert ann("GET /v1/sandboxes")["items"] == []
