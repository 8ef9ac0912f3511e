from hashlib import sha256

import pytest

from jobledger.domain.errors import NotFound
from jobledger.domain.job.events import File, Outcome


@pytest.fixture
def why(ledger):
    return lambda id, **cut: {each.code: each.message for each in ledger.why(id, **cut).reasons}


@pytest.mark.parametrize(
    ("fields", "code", "words"),
    [
        ({}, "queued", "first in the queue"),
        ({"hold": True}, "held", "jobledger release 2"),
        ({"after": "1"}, "dependency", "afterok:1"),
        ({"start_after": 4 * 10**15}, "start-time", "2096"),
        ({"owner": "ann"}, "no-site", "--allow-owner ann"),
        ({"banned_sites": ("local",)}, "no-site", "bans"),
        ({"cpus": 9}, "too-big", "9 CPUs"),
        ({"gpus": 1}, "too-big", "GPUs"),
        ({"command": ()}, "sanity", "nothing to run"),
    ],
)
def test_it_names_what_keeps_a_job_from_running(submit, worker, why, fields, code, words):
    submit(hold=True)
    reasons = why(submit(**fields))
    assert list(reasons) == [code] + ["never"] * (code == "no-site")
    assert words in reasons[code]


def test_a_site_with_no_worker_is_named_only_once_the_job_is_ready(ledger, submit, worker, why):
    ledger.add_site("annex", executor="local")
    assert list(why(submit(hold=True))) == ["held"]
    assert why(submit())["no-worker"] == "at site annex: no worker is alive"


def test_it_says_when_there_is_no_worker(submit, why):
    assert list(why(submit())) == ["no-worker"]


def test_it_names_an_arrays_throttle(submit, worker, why):
    submit(array="1-3%1")
    worker.claim()
    assert list(why("1[2]")) == ["throttle", "queued"]
    assert list(why(1)) == ["array", "throttle", "queued"]


def test_it_follows_a_job_through_its_life(ledger, submit, worker, silence, why):
    ledger.set_policy(backoff=100)
    id = submit()
    queued = ledger.port.head()
    worker.claim()
    assert list(why(id)) == ["matched"]
    worker.start(id)
    assert list(why(id)) == ["running"]
    silence(worker, 20)
    assert list(why(id)) == ["stalled", "silent-worker"]
    worker.end(id, cause="node")
    assert list(why(id)) == ["backoff"]
    ledger.cancel(id, reason="not needed")
    assert "not needed" in why(id)["cancelled"]
    assert list(why(id, position=queued)) == ["queued"]


def test_it_shows_the_attempts_and_the_end_of_stderr(ledger, submit, worker, why):
    ledger.set_policy(backoff=0)
    id, text = submit(retries=1), b"noise\n" * 1000 + b"disk full"
    outcome = Outcome(1, files=(File("stderr", "stderr", len(text), sha256(text).hexdigest()),))
    for attempt, cause in enumerate(("memory", "exit-code"), 1):
        worker.claim()
        worker.end(id, attempt, cause, outcome, contents=[text])
    assert "1 (memory), 2 (exit-code)" in why(id)["attempts"]
    assert why(id)["stderr"] == "noise\n" * 9 + "disk full"


def test_it_says_that_a_job_must_never_run_twice(submit, worker, why):
    submit(never_twice=True), submit()
    worker.claim()
    worker.end("1", cause="node")
    worker.end("2")
    assert (list(why(1)), list(why(2))) == (["node", "never-twice"], ["succeeded"])


@pytest.mark.parametrize(("array", "root"), [(None, "1"), ("7-7", "1[7]")])
def test_it_names_the_root_failure_even_after_a_rerun(ledger, submit, worker, why, array, root):
    submit(array=array), submit(after="1"), submit(after="2")
    worker.claim()
    worker.end(root, cause="memory")
    assert f"began with job {root}, which failed" in why(3)["root-failure"]
    assert "rerun-since" not in why(2)
    ledger.rerun(1)
    assert f"began with job {root}, which failed" in why(3)["root-failure"]
    assert "job 1 has been rerun since" in why(2)["rerun-since"]
    assert "rerun-since" not in why(3)


def test_an_unknown_job_is_not_found(submit, why):
    submit()
    with pytest.raises(NotFound, match="no job 2"):
        why(2)
