"""Others act between a cleaning's look and its deed, or while it holds a file."""

import io
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import pairwise

import pytest

from jobledger import JobSpec, Ledger, Refused, Removed
from jobledger.adapters.client import submitting
from jobledger.domain.job.events import Outcome
from jobledger.domain.job.reports import End
from jobledger.domain.job.spec import Script, Spec
from jobledger.engine.admission import Admission
from jobledger.engine.retention import cleaning
from jobledger.projections import file_uses
from jobledger.store import blobs, unused_files
from tests.engine.retention.conftest import EVERYTHING, finish, printed

LARGE = b"x" * (blobs.CHUNK + 1)


@pytest.fixture
def other(db):
    with Ledger.open() as opened:
        yield opened


@pytest.fixture
def before(monkeypatch):
    """Acts once, just before the next call of a function."""

    def arrange(owner, name, act):
        real = getattr(owner, name)

        def first(*given):
            monkeypatch.setattr(owner, name, real)
            act()
            return real(*given)

        monkeypatch.setattr(owner, name, first)

    return arrange


@pytest.fixture
def expired(ledger, submit, worker, sandbox, a_day_passes):
    """A sandbox whose only job has had its time."""
    submit(input_sandbox=(name := sandbox("a"),)), worker.claim(), worker.end("1")
    ledger.set_policy(**EVERYTHING), a_day_passes()
    return name


def test_a_rerun_after_the_look_keeps_the_job_whole(ledger, other, submit, sandbox, before):
    ledger.cancel(submit(input_sandbox=(sandbox("a"),)))
    ledger.set_policy(**EVERYTHING)
    before(cleaning, "decide", lambda: other.rerun(1))
    assert ledger.clean().job_sandboxes.count == 0
    assert ledger.history(1)[-1].type == "job.rerun"


def test_a_policy_that_is_taken_back_stops_the_cleaning(ledger, other, expired, before, stored):
    before(cleaning, "decide", lambda: other.set_policy(keep_sandboxes=None))
    with pytest.raises(Refused, match="changed meanwhile"):
        ledger.clean()
    assert (ledger.history(1)[-1].type, stored()) == ("job.succeeded", {expired})


def test_a_cleaning_between_a_submits_checks_and_its_commit_leaves_its_files(
    ledger, other, expired, monkeypatch, worker
):
    check = Admission.check

    def then_clean(*given):
        checked = list(check(*given))
        assert other.clean().pending_files == 2
        return checked

    monkeypatch.setattr(Admission, "check", then_clean)
    ledger.submit(Spec(command=("s",), script=Script("slurm", "true"), input_sandbox=(expired,)))
    [order] = worker.orders()
    assert list(ledger.port.read_file(order.sandboxes[0]))
    assert list(ledger.port.read_file(order.spec.script.digest)) == [b"true"]


@pytest.mark.parametrize("by_name", [True, False])
def test_a_submit_that_meets_a_deletion_is_told_or_stores_its_files_again(
    ledger, other, expired, before, sql, eventually, by_name
):
    spec, started = JobSpec(command="true", inputs=expired if by_name else "a"), []
    waiting = """SELECT count(*) FROM pg_stat_activity
                 WHERE datname = current_database() AND wait_event_type = 'Lock'"""
    with ThreadPoolExecutor() as pool:

        def submit_and_block():
            started.append(pool.submit(other.submit, spec))
            eventually(lambda: sql(waiting)[0][0])

        before(unused_files, "delete", submit_and_block)
        assert ledger.clean().freed_files == 1
        job = started[0].result()
    if by_name:
        assert (job.cause, "store it with `sandbox put`" in job.message) == ("sanity", True)
    else:
        assert (job.state, bool(list(ledger.port.read_file(expired)))) == ("waiting", True)


def test_a_report_after_the_look_keeps_the_contents_that_it_shares(
    ledger, other, submit, puppet, before
):
    worker = puppet(other.port)
    submit(), submit(), worker.claim(), finish(worker, "1", b"same")
    ledger.set_policy(keep_output=0)
    before(cleaning.Cleaning, "_delete_all", lambda: finish(worker, "2", b"same"))
    assert ledger.clean().freed_files == 0
    assert ledger.logs(2) == b"same"


def test_an_upload_is_kept_for_its_report_and_a_reader_is_told_when_it_goes(
    ledger, other, submit, worker, a_day_passes
):
    outcome = Outcome(files=(printed(LARGE),))
    submit(), submit(), worker.claim(), ledger.set_policy(keep_output=0)
    ledger.port.put_file(io.BytesIO(LARGE)), worker.end("1", outcome=outcome), a_day_passes()
    digest, _ = ledger.port.put_file(io.BytesIO(LARGE))
    assert ledger.clean().pending_files == 1
    worker.end("2", outcome=outcome)
    assert ledger.logs(2) == LARGE
    readers = [other.port.read_file(digest, start) for start in (0, 1)]
    assert all(map(next, readers))
    a_day_passes()
    assert ledger.clean().freed_bytes == len(LARGE)
    for reader in readers:
        with pytest.raises(Removed, match="while it was being read"):
            next(reader)


def test_real_jobs_with_the_same_files_all_run_while_two_clean(ledger, workdir):
    (workdir / "in").write_text("same")
    ledger.set_policy(**EVERYTHING)
    done, removed = threading.Event(), []

    def keep_cleaning():
        with closing(ledger.port.another()) as port:
            while not done.is_set():
                removed.append(port.retention.clean(False, {}).job_output.count)

    with ThreadPoolExecutor() as pool:
        cleaners = [pool.submit(keep_cleaning) for _ in range(2)]
        try:
            for _ in range(3):
                ledger.submit_many([JobSpec(command="cat in", inputs="in")] * 4)
                ledger.work(until_idle=True)
        finally:
            done.set()
    assert [each.result() for each in cleaners] == [None, None]
    assert sum(removed) + ledger.clean().job_output.count == ledger.count(state="succeeded") == 12
    assert ledger.verify().ok


def test_a_sandbox_is_not_purged_on_its_last_day_while_a_submit_names_it(
    ledger, other, submit, sandbox, sql, before, puppet, stored
):
    name = sandbox("a")
    sql("UPDATE jobledger.sandboxes SET stored_at = 0")
    before(Admission, "check", lambda: puppet(other.port))
    assert (ledger.job(submit(input_sandbox=(name,))).state, stored()) == ("waiting", {name})


def test_a_rebuild_in_the_middle_is_caught_up_with_outside_the_lock(
    ledger, other, expired, before, monkeypatch
):
    monkeypatch.setattr(file_uses, "STEP", 2)
    advance, under_lock = file_uses.advance, []

    def noting(database, wait=True):
        under_lock.append(not wait)
        return advance(database, wait)

    monkeypatch.setattr(file_uses, "advance", noting)
    before(cleaning, "decide", other.port.rebuild)
    assert ledger.clean().freed_files == 1
    assert (True, True) not in pairwise(under_lock)


@pytest.mark.parametrize("has_revived", [False, True])
def test_an_upload_waits_for_a_worker_that_is_silent_for_days(
    ledger, submit, worker, silence, a_day_passes, sql, has_revived
):
    ledger.set_policy(keep_output=0, lost_after=7 * 86400)
    ledger.port.put_file(io.BytesIO(b"long forgotten")), a_day_passes(), a_day_passes()
    submit(), worker.claim(), ledger.port.put_file(io.BytesIO(LARGE))
    a_day_passes(), a_day_passes()
    if has_revived:
        silence(worker, 2 * 86400), worker.sync()
    else:
        sql("UPDATE jobledger.leases SET seen_at = seen_at - 2 * 86400000000")
    cleaned = ledger.clean()
    assert (cleaned.freed_bytes, cleaned.pending_bytes) == (14, len(LARGE))
    worker.end("1", outcome=Outcome(files=(printed(LARGE),)))
    assert ledger.logs(1) == LARGE


def test_a_report_that_comes_after_its_upload_has_gone_says_so(
    ledger, submit, worker, a_day_passes, cli
):
    submit(), worker.claim(), ledger.port.put_file(io.BytesIO(LARGE)), worker.leave()
    ledger.set_policy(keep_output=0), a_day_passes()
    assert ledger.clean().freed_files == 1
    outcome = Outcome(files=(printed(LARGE), printed(b"oh", "stderr")))
    worker.sync(
        End("1", 1, ledger.port.now() - unused_files.GRACE, None, outcome), contents=[b"oh"]
    )
    assert ledger.logs(1, attempt=1, stream="stderr") == b"oh"
    assert "before its worker reported it" in cli("logs", 1, "--attempt", 1).stderr
    assert ledger.verify().ok


def test_a_long_submit_keeps_the_files_that_its_later_jobs_share(
    ledger, other, workdir, worker, sql, monkeypatch
):
    monkeypatch.setattr(submitting, "CHUNK", 1)
    (workdir / "in").write_text("data")
    ledger.set_policy(**EVERYTHING)

    def specs():
        for id in "123":
            yield JobSpec(command="true", inputs="in")
            worker.claim(), worker.end(id)
            for _ in range(1 + (id == "3")):
                sql("UPDATE jobledger.blobs SET wanted_at = wanted_at - 15 * 3600000000")
            assert other.clean().freed_files == (id == "3")
        yield JobSpec(command="true", inputs="in")

    with pytest.raises(Refused, match="submit the rest"):
        ledger.submit_many(specs())
    assert ledger.count() == 3
