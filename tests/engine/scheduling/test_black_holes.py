import os

import pytest

from jobledger import JobSpec
from jobledger.domain.job.events import Cause
from jobledger.domain.job.reports import End
from jobledger.engine.messages import SiteChange

pytestmark = pytest.mark.usefixtures("everyone")
OWNERS = ("ann", "bob", "cat", "ann", "bob")


def fail_next(worker, times=1):
    for _ in range(times):
        [order] = worker.orders(1)
        worker.end(order.job, order.attempt, "exit-code")


def quarantined(ledger):
    return [each.node for each in ledger.sites()[0].quarantines]


@pytest.fixture
def hole(ledger, submit, worker):
    """A worker on node1, which has just failed jobs 1 to 5."""
    ledger.set_policy(probe_after=1000)
    for owner in OWNERS:
        submit(owner=owner)
    fail_next(worker, 5)
    return worker


def test_one_node_fails_every_job_in_a_second_and_is_quarantined(ledger, cli, eventually, workdir):
    """The node lacks a library, and the jobs have no retries to spare."""
    fields = {"command": 'test -e "$LIBRARY"', "secrets": "LIBRARY"}
    specs = [JobSpec(owner=OWNERS[n % 3], **fields) for n in range(30)]
    ids = [receipt.id for receipt in ledger.submit_many(specs)]
    (workdir / "good").touch()

    def start(node):
        env = os.environ | {"JOBLEDGER_SECRET_LIBRARY": str(workdir / node)}
        return cli.start("worker", "--slots", 1, "--node", node, env=env)

    start("bad")
    eventually(lambda: quarantined(ledger) == ["bad"])
    start("good")
    assert {job.state for job in ledger.wait(*ids, timeout=60)} == {"succeeded"}
    [event] = ledger.audit(type="site.quarantined")
    assert {each["owner"] for each in event.data["evidence"]} == {"ann", "bob", "cat"}
    assert {each["exit_code"] for each in event.data["evidence"]} == {1}
    assert ledger.verify().ok


def test_one_users_broken_script_quarantines_nothing(ledger, submit, worker):
    submit(owner="ann", array="1-40"), submit(owner="bob")
    fail_next(worker, 41)
    assert (quarantined(ledger), ledger.count(state="failed")) == ([], 41)


def test_a_success_in_between_clears_the_node(ledger, submit, worker):
    ledger.set_policy(order="fcfs")
    for owner in (*OWNERS, *OWNERS):
        submit(owner=owner)
    fail_next(worker, 4)
    worker.end(*worker.claim(1))
    fail_next(worker, 4)
    assert quarantined(ledger) == []
    fail_next(worker)
    assert quarantined(ledger) == ["node1"]
    assert [job.state for job in ledger.jobs()] == ["failed"] * 4 + ["succeeded"] + ["waiting"] * 5


@pytest.mark.parametrize(("cause", "seconds"), [("memory", 0), ("exit-code", 11)])
def test_slow_failures_and_a_jobs_own_limits_are_no_evidence(
    ledger, submit, worker, cause, seconds
):
    for owner in OWNERS:
        submit(owner=owner)
    now = ledger.port.now()
    worker.sync(
        *(End(id, 1, now, now - seconds * 10**6, cause=Cause(cause)) for id in worker.claim())
    )
    assert (quarantined(ledger), ledger.count(state="failed")) == ([], 5)


def test_the_jobs_go_elsewhere_with_their_retries_intact(ledger, submit, worker, puppet, story):
    ledger.set_policy(backoff=500, order="fcfs")
    retried, once = submit(owner="ann", retries=1), submit(owner="bob")
    dependant = submit(owner="bob", after=once)
    careful = submit(owner="cat", never_twice=True)
    submit(owner="cat"), submit(owner="ann")
    fail_next(worker, 5)
    assert worker.claim() == []
    assert ledger.job(careful).state == "failed"
    assert story(once)[-3:] == ["failed", "rerun", "excused"]
    assert story(dependant)[-3:] == ["failed", "rerun", "blocked"]
    other = puppet(ledger.port.another(), node="node2")
    assert sorted(other.claim()) == ["1", "2", "5", "6"]
    other.end(retried, 2, "exit-code"), other.end(once, 2)
    assert ledger.job(retried).state == "waiting"
    assert other.claim() == [dependant]
    assert ledger.rebuild().differences == 0


def test_the_node_is_probed_later_by_one_job_at_a_time(ledger, submit, worker, reasons):
    ledger.set_policy(probe_after=0)
    for owner in OWNERS:
        submit(owner=owner)
    fail_next(worker, 5)
    fresh = submit(owner="dan")
    assert (worker.claim(), worker.claim()) == ([fresh], [])
    assert "5 attempts of 3 owners" in reasons(1)["quarantine"]
    worker.end(fresh, cause="exit-code")
    assert (ledger.job(fresh).state, ledger.sites()[0].quarantines[0].failed_probes) == (
        "waiting",
        1,
    )
    [probe] = worker.claim()
    worker.end(probe, 2)
    assert (quarantined(ledger), len(worker.claim())) == ([], 5)


def test_jobs_that_are_broken_themselves_fail_in_the_end(ledger, submit, worker):
    ledger.set_policy(probe_after=0)
    for owner in OWNERS:
        submit(owner=owner)
    fail_next(worker, 20)
    assert ledger.count(state="failed") == 5


def test_opening_the_site_lifts_a_quarantine(ledger, hole):
    assert hole.claim() == []
    ledger.port.set_site(SiteChange("local", state="open"))
    assert len(hole.claim()) == 5


def test_run_is_not_held_by_a_quarantine(ledger, hole, puppet):
    assert puppet(ledger.port.another(), only=(1,)).claim() == ["1"]


def test_a_site_whose_nodes_all_fail_is_quarantined_whole(ledger, submit, puppet):
    nodes = [puppet(ledger.port.another(), node=f"n{n}") for n in range(5)]
    for owner, node in zip(OWNERS, nodes, strict=True):
        submit(owner=owner)
        fail_next(node)
    assert (quarantined(ledger), ledger.count(state="waiting")) == ([None], 5)
    assert [node.claim() for node in nodes] == [[]] * 5


@pytest.mark.parametrize(("state", "then"), [("draining", "failed"), ("banned", "waiting")])
def test_a_closed_site_takes_no_jobs_and_a_banned_ones_failures_cost_nothing(
    ledger, submit, worker, reasons, state, then
):
    first, second = submit(), submit()
    worker.claim(1)
    ledger.port.set_site(SiteChange("local", state=state, reason="new disks"))
    assert worker.claim() == []
    assert "new disks" in reasons(second)[state]
    worker.end(first, cause="exit-code")
    assert ledger.job(first).state == then


def test_why_names_a_quarantine_when_no_worker_is_alive(hole, reasons):
    hole.leave()
    said = reasons(1)
    assert "node1" in said["quarantine"] and "no worker is alive" in said["no-worker"]
