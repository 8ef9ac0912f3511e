import pytest

from jobledger import Ledger


@pytest.fixture
def abandoned(submit, monkeypatch):
    """An array whose submitter was interrupted once its parent was stored."""

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("jobledger.engine.arrays.fill", interrupt)
        submit(array="1-5100")


def test_a_worker_completes_an_unfinished_array(ledger, abandoned, puppet):
    assert ledger.count() == 0
    with Ledger.open() as other:
        worker = puppet(other.port)
        while worker.sync().due_at:
            pass
    assert ledger.counts() == {"waiting": 5100}
    assert ledger.rebuild().differences == 0


def test_cancelling_an_unfinished_array_cancels_all_of_it(ledger, abandoned):
    assert len(ledger.cancel(1)) == 5100
    assert (ledger.counts(), ledger.job(1).state) == ({"cancelled": 5100}, "cancelled")


def test_a_throttle_holds_across_workers(ledger, submit, worker, puppet):
    submit(array="1-5%2")
    other = puppet(ledger.port)
    assert (worker.claim(1), other.claim(), worker.claim()) == (["1[1]"], ["1[2]"], [])
    other.end("1[2]")
    assert worker.claim() == ["1[3]"]


def test_an_array_ends_with_its_last_element_and_a_rerun_reopens_it(ledger, submit, worker):
    submit(array="1-2")
    worker.claim()
    worker.end("1[1]", cause="exit-code")
    assert ledger.job(1).state == "running"
    worker.end("1[2]")
    assert ledger.job(1).state == "failed"
    assert [change.id for change in ledger.rerun(1)] == worker.claim() == ["1[1]"]
    worker.end("1[1]", 2)
    assert ledger.job(1).state == "succeeded"


def test_an_array_follows_its_elements_when_they_are_released_by_filter(ledger, submit):
    submit(array="1-2", hold=True)
    ledger.release(state="held")
    assert ledger.job(1).state == "waiting"
