import re
from contextlib import closing

import pytest

from jobledger import JobSpec
from jobledger.adapters.client.context import identity
from jobledger.domain.event import Cut
from jobledger.domain.site.description import Description
from jobledger.engine.why import moment
from jobledger.projections.past import backlog
from jobledger.store.database import Database

pytestmark = pytest.mark.usefixtures("everyone")


def test_it_names_the_limit_with_numbers_and_who_set_it_now_and_then(
    ledger, submit, worker, reasons
):
    ledger.set_limits("max_run=[u:PBS_GENERIC=4]", reason="slow disks")
    submit(owner="alice", array="1-6")
    claimed = worker.claim()
    now, position, time = (
        reasons("1[6]"),
        ledger.port.head(),
        ledger.history("1[4]")[-1].recorded_at,
    )
    assert now["limit"].startswith(
        "at site local: alice runs 4 of 4 jobs, by the limit max_run=[u:PBS_GENERIC=4] that "
        f"{identity()[0]} set on 20"
    )
    assert "(slow disks)" in now["limit"]
    assert now["queued"].startswith("it is number 2 in the queue of site local")
    ledger.unset_limits("max_run")
    for id in claimed + worker.claim():
        worker.end(id)
    worker.leave()
    assert reasons("1[6]", position=position) == now
    assert reasons("1[6]", as_of=time) == reasons("1[6]", known_at=time) == now


def test_it_gives_the_blocker_at_each_site(ledger, submit, puppet, reasons):
    gpu = {"tags": ("gpu",), "resources": {"matlab": 2}}
    sites = {f"plain{n}": Description() for n in range(9)}
    sites |= {"small": Description(cpus=2, **gpu), "idle": Description(**gpu)}
    ledger.port.add_sites(sites | {"full": Description(**gpu)}, "*", False)
    submit(array="1-3", cpus=3, tags=("gpu",), resources={"matlab": 1})
    puppet(ledger.port, site="full").claim()
    said = [reason.message for reason in ledger.why("1[3]").reasons]
    assert said == [
        "at site full: it needs 1, and site full holds 2 of 2 matlab, by the site's capacity",
        "at site idle: no worker is alive",
        "not at sites local, plain0, plain1 and 7 more: the site lacks the tag gpu",
        "at site small: it needs 3, and site small may hold 2 CPUs, by the site's capacity",
        "it is first in the queue of site full",
    ]


def test_it_says_when_a_job_can_never_run(ledger, submit, worker, reasons):
    ledger.set_limits("max_run_res.mem=[u:ann=1mb]")
    said = reasons(submit(owner="ann", memory=2 << 20))
    assert list(said) == ["limit", "never"]
    assert "it needs 2 MiB, and ann may hold 1 MiB of memory" in said["limit"]


def test_it_gives_the_place_in_the_queue_and_the_grounds(ledger, submit, worker, reasons):
    ledger.set_policy(owner_shares={"bob": 3})
    first = submit(owner="ann", group="ann", cpus=8)
    worker.claim(), worker.start(first)
    submit(owner="ann", group="ann", array="1-2"), submit(owner="ann", group="ann", memory=5)
    submit(owner="ann", group="ann", after=first)
    job = submit(owner="ann", group="ann")
    submit(owner="bob", group="bob", array="1-4"), submit(owner="cat", priority=1)
    submit(owner="ann", group="ann", memory=5)
    position = ledger.port.head()
    worker.leave()
    said = reasons(job, position=position)
    assert said["busy"] == "at site local: node1 has the most room, 0 CPUs, and it needs 1"
    assert said["queued"].startswith(
        "it is number 9 in the queue of site local, behind 1 of higher priority, 4 of owners who "
        "have used less of their share, 3 that came earlier; recent use is "
    )
    assert said["queued"].endswith(
        "by ann, plus 8 CPU seconds in advance for jobs that run, "
        "against 0 CPU seconds by bob with a share of 3"
    )


def test_it_says_for_whom_the_free_room_is_kept(submit, worker, reasons):
    first = submit(cpus=4, walltime=60)
    worker.claim(), worker.start(first)
    big, small = submit(cpus=8), submit(walltime=600)
    assert worker.claim(4) == []
    assert f"the room on node1 is kept for job {big}" in reasons(small)["reserved"]
    assert "4 CPUs, and it needs 8" in reasons(big)["busy"]


@pytest.mark.parametrize("few", [0, 5, backlog.FEW])
@pytest.mark.parametrize("is_followed", [False, True])
def test_the_past_queue_is_the_same_whichever_jobs_have_moved_since(
    ledger, submit, worker, reasons, monkeypatch, few, is_followed
):
    monkeypatch.setattr(backlog, "FEW", few)
    ledger.set_policy(order="fcfs")
    ledger.set_limits("max_run=[u:cy=1]")
    submit(owner="cy", array="1-3")
    [running] = worker.claim()
    gate, held = submit(owner="ann", hold=True), submit(owner="ann", hold=True)
    submit(owner="ann", after=f"afterany:{gate}")
    ahead = [submit(owner="ann", memory=n) for n in range(1, 7)]
    array, job = submit(owner="bob", array="1-4"), submit(owner="ann")
    then, position = {id: reasons(id) for id in (job, "1[3]")}, ledger.port.head()
    assert then[job]["queued"].startswith("it is number 11 ")
    assert "cy runs 1 of 1" in then["1[3]"]["limit"]

    def check():
        if is_followed:
            ledger.port.past.catch_up(wait=True)
        assert {id: reasons(id, position=position) for id in then} == then

    check()
    ledger.release(held)
    ledger.cancel(gate, ahead[4], f"{array}[1]")
    submit(owner="ann")
    check()
    worker.end(running)
    for id in worker.claim(5):
        worker.end(id)
    check()


def test_jobs_that_were_never_in_play_do_not_make_the_past_queue_read_every_job(
    db, ledger, submit, worker, reasons, monkeypatch
):
    monkeypatch.setattr(backlog, "FEW", 4)
    gate = submit(hold=True)
    blocked, held = submit(after=gate, array="1-9"), submit(hold=True, array="1-9")
    first, second, job = submit(), submit(), submit()
    then, cut = reasons(job), Cut(position=ledger.port.head())
    assert then["queued"].startswith("it is number 3 ")
    ledger.cancel(blocked, first)
    ledger.port.past.catch_up(wait=True)

    with closing(Database(db)) as database:
        queue = backlog.Backlog(database, cut)
        assert queue.is_small and reasons(job, position=cut.position) == then
        # What it has read once stays right while jobs go on moving.
        [head] = queue.moved_heads()
        ledger.rerun(first), ledger.cancel(second), ledger.release(held)
        ledger.port.past.catch_up(wait=True)
        assert queue.count_before([(head, (2**62, 0, 0))], 100) == 3
        assert not backlog.Backlog(database, cut).is_small


@pytest.fixture
def said_now_and_later(ledger, reasons):
    """What `why` says, which asking about this moment must repeat."""

    def ask(id):
        now = reasons(id)
        assert reasons(id, position=ledger.port.head()) == now
        return now

    return ask


@pytest.mark.parametrize("bound", ["capacity", "max_run=[o:PBS_ALL=1]", "max_run=[p:x=1]"])
def test_those_that_wait_under_the_same_bound_count_in_the_place(
    ledger, submit, worker, said_now_and_later, bound
):
    ledger.set_policy(order="fcfs")
    ledger.set_site("local", cpus=1) if bound == "capacity" else ledger.set_limits(bound)
    for n in range(1, 7):
        submit(owner="ann", project="x", memory=n)
    job = submit(owner="bob", project="x")
    assert worker.claim() == ["1"]
    assert said_now_and_later(job)["queued"].startswith("it is number 6 ")


@pytest.mark.parametrize("limit", [1, 1000])
def test_the_place_counts_jobs_of_however_many_shapes(ledger, worker, said_now_and_later, limit):
    ledger.set_limits(f"max_run=[u:PBS_GENERIC={limit}]")
    ledger.submit_many([JobSpec(command="true", memory=n) for n in range(1, 131)])
    assert worker.claim(1) == ["1"]
    assert said_now_and_later(130)["queued"].startswith("it is number 129 ")


def test_among_too_many_shapes_the_place_is_a_lower_bound(
    ledger, worker, said_now_and_later, monkeypatch
):
    monkeypatch.setattr(moment, "MOST_SHAPES", 10)
    ledger.submit_many([JobSpec(command="true", memory=n) for n in range(1, 31)])
    assert re.match("it is at least number 1[01] ", said_now_and_later(30)["queued"])


def test_an_owners_throttled_array_is_not_ahead_of_their_other_jobs(submit, worker, reasons):
    submit(array="1-9%1")
    worker.claim()
    assert reasons(submit())["queued"].startswith("it is first ")


def test_a_job_over_a_soft_limit_is_behind_those_that_are_not(
    ledger, submit, worker, said_now_and_later
):
    ledger.set_policy(order="fcfs")
    ledger.set_limits("max_run_soft=[u:ann=1]")
    submit(owner="ann", array="1-2", cpus=8), submit(owner="bob", array="1-2", cpus=8)
    assert worker.claim() == ["1[1]"]
    assert said_now_and_later("1[2]")["queued"].endswith(
        "number 3 in the queue of site local, behind 2 that no soft limit keeps back"
    )
    assert said_now_and_later("2[1]")["queued"].startswith("it is first ")


def test_recent_use_is_told_apart_from_what_is_charged_in_advance(ledger, submit, worker, reasons):
    submit(owner="ann", cpus=8)
    worker.claim()
    job, _ = submit(owner="ann"), submit(owner="bob")
    assert (
        "recent use is 0 CPU seconds by ann, plus 8 CPU seconds in advance for jobs that run"
        in reasons(job)["queued"]
    )


def test_an_array_is_explained_by_its_elements_in_the_past_too(ledger, submit, worker):
    array = submit(array="1-12%1")
    worker.end(*worker.claim(), cause="exit-code"), worker.claim()
    then, position = ledger.why(array).reasons, ledger.port.head()
    assert {reason.message.split(":")[0] for reason in then[1:]} == {"1[1]", "1[3]"}
    ledger.cancel(array)
    assert ledger.why(array, position=position).reasons[1:] == then[1:]


@pytest.mark.parametrize("array", [None, "1-2"])
def test_a_job_cannot_run_if_one_that_it_depends_on_never_can(
    ledger, submit, worker, reasons, said_now_and_later, array
):
    sound, root = submit(array=array), submit(tags=("gpu",), array=array)
    job = submit(after=submit(after=f"{sound},{root}"))
    assert said_now_and_later(job)["never"].startswith(f"it depends on job {root}, which can never")
    ledger.set_site("local", tags=["gpu"])
    assert "never" not in reasons(job)


def test_a_limit_on_a_resource_that_no_site_has_is_warned_of(ledger, cli):
    ledger.set_site("local", resources={"matlab": 2})
    said = cli("limit", "set", "max_run_res.matlb=[u:ann=1]").stderr
    assert "no site has a resource matlb" in said
    assert not cli("limit", "set", "max_run_res.matlab=[u:a=1]", "max_run_res.mem=[u:a=1gb]").stderr


def test_a_submit_warns_if_its_one_site_takes_no_jobs(ledger, cli):
    ledger.add_site("annex", executor="local")
    ledger.ban_site("annex", reason="flooded")
    assert "flooded" in cli("submit", "--site", "annex", "--", "true").stderr
    assert "flooded" not in cli("submit", "--", "true").stderr
