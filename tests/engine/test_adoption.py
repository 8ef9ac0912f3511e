"""Attempts that run under another scheduler."""

import pytest

from jobledger.domain.job.reports import End, Queueing, Return, Start
from jobledger.engine.messages import SiteChange


@pytest.fixture
def remote(ledger, puppet):
    return lambda **fields: puppet(ledger.port.another(), hands_over=True, **fields)


def test_the_schedulers_id_and_reason_are_recorded_once_and_shown(
    ledger, submit, remote, story, reasons
):
    id, worker = submit(), remote()
    worker.claim()
    for reason in (None, "Priority", "Priority", "Resources"):
        worker.sync(Queueing(id, 1, "4711", reason))
    assert story(id)[3:] == ["dispatched", "delayed", "delayed"]
    assert reasons("local:4711")["scheduler"].endswith("as 4711, and says that it waits: Resources")
    worker.start(id)
    assert (ledger.job(id).native_id, ledger.job(id).message) == ("4711", None)


def test_what_keeps_an_attempt_from_being_sent_is_shown_until_it_has_passed(
    ledger, submit, remote, story, reasons
):
    sent, returned, worker = submit(), submit(), remote()
    worker.claim()
    worker.sync(*(Queueing(id, 1, None, "a quota is full") for id in (sent, sent, returned)))
    assert reasons(sent)["scheduler"] == "it waits for the site's scheduler: a quota is full"
    worker.sync(Queueing(sent, 1, "4711"), Return(returned, 1, "stopping"))
    assert story(sent)[3:] == ["delayed", "dispatched"]
    assert reasons(sent)["scheduler"] == "the site's scheduler has it as 4711"
    assert ledger.job(returned).message is None


def test_a_cancel_from_outside_is_not_retried(ledger, submit, remote):
    id, worker = submit(retries=3), remote()
    worker.claim()
    worker.sync(End(id, 1, ledger.port.now(), message="scancel by root", is_cancelled=True))
    assert (ledger.job(id).state, ledger.job(id).message) == ("cancelled", "scancel by root")


@pytest.mark.parametrize("ending", ["leaves", "falls silent", "is long gone"])
def test_the_next_worker_takes_up_what_outlived_the_last(
    ledger, submit, remote, puppet, silence, ending
):
    ledger.port.set_site(SiteChange("local", allow=("*",)))
    sent, unsent, first = submit(), submit(), remote()
    first.claim()
    first.sync(Queueing(sent, 1, "4711"), Start(sent, 1, ledger.port.now()))
    if ending == "leaves":
        first.leave()
    else:
        silence(first, 20 if ending == "falls silent" else 9999)
    for unfit in (puppet(ledger.port), remote(user="bob"), remote(only=(9,))):
        unfit.sync()
    assert ledger.count(state="stalled") == 2
    second = remote()
    second.sync()
    assert sorted(second.sync().held) == [(sent, 1), (unsent, 1)]
    orders = second.sync(unknown=[sent, unsent]).adopted
    assert [(o.native_id, bool(o.started_at)) for o in orders] == [("4711", True), (None, False)]
    assert first.sync().expired
    second.end(sent)
    assert [(a.state, a.worker) for a in ledger.attempts(sent)] == [("succeeded", second.name)]


def test_the_table_of_ids_is_checked_and_mended(ledger, submit, remote, sql):
    worker = remote()
    submit(), submit(), worker.claim()
    worker.sync(Queueing("1", 1, "71"), Queueing("2", 1, "72"))
    assert ledger.verify().ok
    sql("UPDATE jobledger.dispatches SET native_id = 'x' WHERE job = '1'")
    sql("INSERT INTO jobledger.dispatches VALUES ('2', 5, 'local', '99', 0)")
    assert not ledger.verify().ok
    assert set(ledger.rebuild().differing) == {"1", "2"}
    assert ledger.verify().ok and [ledger.resolve(f"local:{n}") for n in (71, 72)] == ["1", "2"]
