import time
from collections import Counter

import pytest

from jobledger import JobSpec
from jobledger.domain.job.events import Cause
from jobledger.domain.job.reports import End

pytestmark = pytest.mark.usefixtures("everyone")


@pytest.mark.parametrize(
    ("policy", "slots", "seconds"),
    [
        ({"owner_shares": {"ann": 3}}, 2, {"ann": 0.01, "bob": 0.01}),
        ({"group_shares": {"ann": 3, "bob": 1}}, 5, {"ann": 0.01, "bob": 0.04}),
    ],
)
def test_shares_of_three_to_one_under_a_standing_backlog_end_as_three_to_one(
    ledger, cli, eventually, policy, slots, seconds
):
    ledger.set_policy(**policy)
    for owner in ("bob", "ann"):
        spec = JobSpec(function="time:sleep", args=[seconds[owner]], owner=owner, group=owner)
        ledger.submit_many([spec] * 8000)
    worker = cli.start("worker", "--slots", slots)
    eventually(lambda: time.sleep(0.3) or ledger.count(state="succeeded") > 450 * slots, 120)
    worker.terminate()
    worker.wait()
    used = Counter()
    for job in ledger.jobs(state="succeeded"):
        used[job.owner] += (job.ended_at - job.started_at).total_seconds()
    assert all(ledger.count(state="waiting", owner=owner) for owner in used)
    assert used["ann"] / used["bob"] == pytest.approx(3, rel=0.05)


def run_one(worker, seconds=0.0, cause=None):
    [order] = worker.orders(1)
    began = worker.port.now()
    time.sleep(seconds)
    worker.sync(End(order.job, order.attempt, worker.port.now(), began, cause=cause))
    return order.owner


def test_old_use_fades(ledger, submit, worker, puppet, sql):
    submit(owner="ann", group="a"), submit(owner="bob", group="b")
    run_one(worker, 0.1), run_one(worker, 0.03)
    submit(owner="ann", group="a", array="1-2"), submit(owner="bob", group="b", array="1-2")
    assert run_one(worker) == "bob"
    sql("UPDATE jobledger.consumption SET hour = hour - 120 WHERE owner = 'ann'")
    assert run_one(puppet(ledger.port)) == "ann"


def test_the_record_of_use_is_checked_against_the_log_and_mended(ledger, submit, worker, sql):
    ledger.set_policy(backoff=0)
    submit(owner="ann", retries=1), submit(owner="bob", array="1-2")
    for cause in (Cause.EXIT_CODE, None, None):
        run_one(worker, 0.01, cause)
    [last] = worker.claim()
    worker.start(last)
    ledger.cancel(last)
    rows = sql(
        "SELECT owner, sum(cost), sum(width) FROM jobledger.consumption GROUP BY 1 ORDER BY 1"
    )
    assert ledger.verify().ok and ledger.rebuild().differences == 0
    sql("UPDATE jobledger.consumption SET cost = 1 WHERE owner = 'ann'")
    assert not ledger.verify().ok
    assert ledger.rebuild().differing == ("the use by ann",)
    assert rows == sql(
        "SELECT owner, sum(cost), sum(width) FROM jobledger.consumption GROUP BY 1 ORDER BY 1"
    )
