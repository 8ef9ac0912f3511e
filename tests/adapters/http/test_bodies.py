"""What keeps a server's memory under its cap, and a worker's syncs within the server's limits."""

import hashlib
import io
import json
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec
import pytest
import requests
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from jobledger import JobSpec
from jobledger.adapters.client.jobspec import describe, faults
from jobledger.adapters.http.problems import TooLarge
from jobledger.adapters.http.server import bodies
from jobledger.adapters.worker import parts
from jobledger.domain import strict_json
from jobledger.domain.capacity import Resources
from jobledger.domain.job.events import File, Outcome
from jobledger.domain.job.reports import End, Start
from jobledger.domain.matching import Room
from jobledger.domain.trial.metrics import Measurements
from jobledger.engine.messages import CHUNK, SYNC_BYTES, Piece, Sync
from tests.conftest import Served
from tests.engine.conftest import Puppet

MIB = 1 << 20


def many(text, count):
    return b",".join([text] * count)


def send(served, path, body=None):
    with requests.Session() as session:
        session.trust_env = False
        headers = {"Authorization": f"Bearer {served.token}"}
        return session.request("POST" if body else "GET", served.url + path, None, body, headers)


def peak_of(served):
    status = Path(f"/proc/{served.process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) << 10


def test_bodies_that_come_together_take_no_more_memory_than_one(served):
    context = b'{"user": "a", "group": "a", "host": "a", "directory": "/", "env": {}}'
    body = b'{"submission": {"specs": [%b], "context": %b}}' % (many(b"{}", 250_000), context)
    idle = peak_of(served)
    assert "5000 jobs at most" in send(served, "/v1/port/submit", body).text
    one = peak_of(served) - idle
    with ThreadPoolExecutor(6) as pool:
        answers = list(pool.map(lambda _: send(served, "/v1/port/submit", body), range(6)))
    assert {each.status_code for each in answers} == {400}
    for path, body, words in [
        ("/v1/jobs/batch", b'{"jobs": [%b]}' % many(b'{"command": "a"}', 200_000), "5000 jobs"),
        ("/v1/jobs", b'{"command": [%b]}' % many(b"null", 900_000), "a job may hold 250,000"),
    ]:
        assert words in send(served, path, body).text
    assert peak_of(served) - idle < 1.5 * one


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda n: b"[%b]" % many(b'"[,"', 100 + n), "100 values"),
        (lambda n: b"{%b}" % many(b'":":1', 50 + n), "50 members"),
        (lambda n: b"[%b]" % many(b"{}", 20 + n), "20 objects"),
        (lambda n: b'["a", "%b"]' % (b"x" * (16 * MIB + n)), "a string may hold 16 MiB"),
    ],
)
def test_a_body_is_read_at_a_limit_and_refused_past_it(make, words):
    most = bodies.Bounds(64 * MIB, values=100, members=50, objects=20)
    assert bodies.read(io.BytesIO(make(0)), most) == make(0)
    with pytest.raises(TooLarge, match=words):
        bodies.read(io.BytesIO(make(1)), most)


@given(st.lists(st.text('"\\,:[x', max_size=9)), st.integers(1, 12))
def test_strings_are_told_from_what_is_around_them(strings, most):
    text = json.dumps(strings, indent=15).encode()
    assert strict_json.outline(text) == b"[%b]" % many(b"", len(strings))
    longest = max([len(json.dumps(each)) - 2 for each in strings], default=0)
    assert strict_json.has_longer_string(text, most) == (longest > most)


def test_counting_values_takes_little_memory():
    text = b"[%b]" % many(b'",,"', 1_000_000)
    tracemalloc.start()
    try:
        assert len(strict_json.outline(text)) == 1_000_001
        assert tracemalloc.get_traced_memory()[1] < 4 * len(text)
    finally:
        tracemalloc.stop()


def test_of_very_many_faults_the_first_is_told_as_it_would_be_alone():
    said = []
    for count in (1, 20_000):
        with pytest.raises(ValidationError) as caught:
            JobSpec(command="a", env=dict.fromkeys(map(str, range(count))))
        [fault] = faults(caught.value)
        said.append((describe(fault), fault["loc"]))
    assert said[0] == said[1]


def test_a_large_sync_is_cut_so_that_nothing_is_lost_or_comes_too_late():
    text = b"x" * 60_000
    outcome = Outcome(files=(File("stdout", "stdout", 1, hashlib.sha256(text).hexdigest()),))
    steps = [{"loss" * 50: float(n)} for n in range(20_000)]
    whole = Sync(
        "w", 7, [Start(str(n), 1, 0) for n in range(5 * CHUNK)] + [End("1", 1, 0, 0, outcome)] * 60,
        [text], [Piece("1", 1, "stdout", n * MIB, bytes(MIB)) for n in range(3)], [("1", 1)],
        Room(Resources(1, 1, 0)), measurements=[Measurements("1", 1, steps, {"loss": 0.0})],
    )  # fmt: skip
    *early, last = cut = parts.split(whole)
    assert [each.batch for each in cut] == list(range(7, 7 + len(cut)))
    for each in cut:
        assert len(msgspec.json.encode(each)) <= SYNC_BYTES and len(each.reports) <= CHUNK
        assert (text in each.contents) == any(type(it) is End for it in each.reports)
    for name in ("reports", "output", "streamed"):
        assert [it for each in cut for it in getattr(each, name)] == getattr(whole, name)
    measured = [it for each in cut for it in each.measurements]
    assert [step for it in measured for step in it.steps] == steps
    assert [it.final for it in measured if it.final] == [measured[-1].final] == [{"loss": 0.0}]
    first = next(n for n, each in enumerate(cut) if each.reports)
    assert not any(each.output or each.measurements for each in cut[first + 1 :])
    assert not any(each.room or each.streamed for each in early)
    assert last.room and last.wants_held


def test_a_worker_whose_syncs_go_in_parts_ends_every_job_once(ledger, served, monkeypatch):
    monkeypatch.setattr(parts, "SYNC_BYTES", 0)
    monkeypatch.setattr(parts, "_FULL", 0)
    remote = served.open()
    jobs = [remote.submit(JobSpec(command=f"echo {n}", never_twice=n % 2)) for n in range(20)]
    remote.worker(slots=8).run(until_idle=True)
    for n, job in enumerate(jobs):
        assert (ledger.job(job.id).state, ledger.logs(job.id)) == ("succeeded", b"%d\n" % n)
        assert "job.report-refused" not in {each.type for each in ledger.history(job.id)}


def test_a_report_too_large_for_a_part_still_counts(ledger, served):
    job, worker = ledger.submit(JobSpec(command="true")), Puppet(served.open().port)
    assert worker.claim() == [job.id]
    files = tuple(File("output", f"{n:0200}", 0, note="not kept") for n in range(10_000))
    worker.end(job.id, outcome=Outcome(exit_code=0, files=files))
    assert ledger.job(job.id).state == "succeeded"
    assert worker.sync(wants_held=True).held == []


def test_every_server_error_leaves_its_traceback_in_the_log(cli, sql, tmp_path, eventually):
    start = cli.start
    with open(tmp_path / "log", "w") as log:
        cli.start = lambda *args, **options: start(*args, **options, stderr=log)
        served = Served(cli, "--log-level", "error")
    sql("ALTER TABLE jobledger.followed RENAME TO lost")
    with requests.Session() as browser:
        browser.trust_env = False
        form = {"token": served.token}
        browser.post(f"{served.url}/console/login", form, headers={"Origin": served.url})
        answers = [
            send(served, "/v1/jobs?as_of=now"),
            send(served, "/v1/port/past.count", b'{"wanted": {}, "cut": {}}'.ljust(MIB)),
            browser.get(f"{served.url}/console/jobs?as_of=now"),
        ]
    assert [each.status_code for each in answers] == [500] * 3

    def told():
        lines = (tmp_path / "log").read_text().split("\n")[:-1]
        return [json.loads(line)["traceback"] for line in lines if '"traceback":' in line]

    eventually(lambda: len(told()) >= 3)
    assert all("follower.py" in each and "UndefinedTable" in each for each in told())
