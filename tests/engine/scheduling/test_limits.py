import subprocess
import sys
from collections import Counter

import pytest

from jobledger import JobSpec, Ledger
from jobledger.domain.errors import BadInput, NotFound, Refused
from jobledger.domain.site.description import Description
from jobledger.engine.messages import SiteChange
from jobledger.engine.scheduling import heads

pytestmark = pytest.mark.usefixtures("everyone")


def texts(ledger, **past):
    return [each.limit for each in ledger.limits(**past)]


def test_rules_are_added_changed_and_removed_one_by_one(ledger):
    ledger.set_limits("max_run=[u:PBS_GENERIC=4],[u:ann=9]", "max_run_res.mem=[g:lab=10gb]")
    before = ledger.port.head()
    ledger.set_limits("max_run=[u:ann=9]")
    assert ledger.port.head() == before
    ledger.set_limits("max_run=[u:ann=2]")
    ledger.unset_limits("max_run=[u:PBS_GENERIC]", "max_run_res.mem")
    assert texts(ledger) == ["max_run=[u:ann=2]"]
    assert texts(ledger, position=before) == [
        "max_run=[u:PBS_GENERIC=4]",
        "max_run=[u:ann=9]",
        "max_run_res.mem=[g:lab=10gb]",
    ]


def test_a_limit_that_would_do_nothing_is_refused(ledger):
    with pytest.raises(BadInput, match="not counted by vmem"):
        ledger.set_limits("max_run_res.vmem=[u:ann=1gb]")
    with pytest.raises(NotFound, match="no site 'far'"):
        ledger.set_limits("max_run=[u:ann=1]", site="far")
    with pytest.raises(NotFound, match="no limit max_run is set"):
        ledger.unset_limits("max_run")


def test_the_commands_set_list_and_unset(cli):
    cli("limit", "set", "max_run=[u:PBS_GENERIC=4]", "--site", "local", "--reason", "slow disks")
    [row] = cli.json("limit list")
    assert (row["amount"], row["site"], row["reason"]) == (4, "local", "slow disks")
    assert "max_run=[u:PBS_GENERIC=4]" in cli("limit", "list").stdout
    assert "is not a limit" in cli("limit", "set", "max_runs=4", status=2).stderr
    assert cli.json("limit unset", "max_run", "--site", "local") == []


def test_a_sites_limit_holds_there_alone_and_the_ledgers_holds_over_all(ledger, submit, puppet):
    ledger.port.add_sites({"far": Description()}, "*", False)
    ledger.set_limits("max_run=[u:ann=2]", site="local")
    ledger.set_limits("max_run=[u:ann=5]")
    submit(array="1-9", owner="ann")
    near, far = puppet(ledger.port), puppet(ledger.port.another(), site="far")
    assert (len(near.claim()), len(far.claim())) == (2, 3)


def test_a_running_worker_heeds_a_new_limit(ledger, submit, worker):
    submit(array="1-9", owner="ann")
    assert len(worker.claim(1)) == 1
    ledger.set_limits("max_run=[u:ann=3]")
    assert len(worker.claim(7)) == 2


def test_a_line_of_many_shapes_is_served_in_order_or_skipped_whole(ledger, submit, worker):
    specs = [
        JobSpec(command="true", owner="ann", memory=n, priority=n // 250) for n in range(1, 300)
    ]
    ledger.submit_many(specs)
    assert [worker.claim(2) for _ in range(2)] == [["250", "251"], ["252", "253"]]
    ledger.set_limits("max_run=[u:ann=4]")
    assert worker.claim() == []
    other = submit(owner="bob")
    assert worker.claim() == [other]
    ledger.unset_limits("max_run")
    taken = [int(id) for _ in range(40) for id in worker.claim()]
    assert taken == [*range(254, 300), *range(1, 250)]


def test_max_queued_counts_what_waits_and_runs_and_refuses_at_submission(ledger, submit, worker):
    submit(owner="ann"), submit(owner="ann", hold=True), submit(owner="ann", after="2")
    worker.claim()
    with Ledger.open() as other:
        other.set_limits("max_queued=[u:PBS_GENERIC=5]")
    head = ledger.port.head()
    with pytest.raises(Refused, match="ann would have 6 jobs queued or running, and may have 5"):
        submit(owner="ann", array="1-3")
    with pytest.raises(Refused):
        ledger.submit_many([JobSpec(command="true", owner="ann")] * 3)
    assert ledger.port.head() == head
    submit(owner="ann", array="1-2", key="twice"), submit(owner="ann", array="1-2", key="twice")
    submit(owner="bob", array="1-5")
    with pytest.raises(Refused):
        submit(owner="ann")
    worker.end("1", cause="exit-code")
    submit(owner="ann")
    assert "may have 5" in ledger.rerun("1")[0].error


@pytest.mark.parametrize(
    ("limit", "site", "counted", "spared"),
    [
        ("max_queued_res.ncpus=[g:lab=5]", None, {"group": "lab", "cpus": 2}, {"cpus": 2}),
        ("max_queued=[p:PBS_GENERIC=2]", None, {}, {"project": "atlas"}),
        ("max_queued=[o:PBS_ALL=2]", "local", {"sites": ("local",)}, {}),
    ],
)
def test_max_queued_has_every_scope(ledger, submit, limit, site, counted, spared):
    ledger.set_limits(limit, site=site)
    submit(**counted), submit(**spared), submit(**counted), submit(**spared)
    with pytest.raises(Refused):
        submit(**counted)


def test_a_soft_limit_on_the_queue_holds_only_while_others_wait(ledger, submit):
    ledger.set_limits("max_queued_soft=[u:ann=1]")
    submit(owner="ann"), submit(owner="ann"), submit(owner="bob")
    with pytest.raises(Refused, match="while others wait"):
        submit(owner="ann")


def test_racing_submitters_never_pass_max_queued(ledger):
    ledger.set_limits("max_queued=[o:PBS_ALL=50]")
    code = """from jobledger import JobSpec, Ledger, Refused
ledger = Ledger.open()
for _ in range(40):
    try: ledger.submit(JobSpec(command="true"))
    except Refused: pass"""
    racers = [subprocess.Popen([sys.executable, "-c", code]) for _ in range(4)]
    assert [racer.wait() for racer in racers] == [0] * 4
    assert ledger.count() == 50


def peaks(ledger, weights):
    """The most that each counter reached, by a fold of the log that knows nothing of matching."""
    specs, held, level, peak = {}, set(), Counter(), Counter()
    for event in ledger.audit():
        if event.type == "job.submitted":
            specs[event.stream] = weights(event.data["owner"], event.data["spec"])
        elif event.type == "job.matched":
            held.add(event.stream)
            level.update(specs[event.stream])
            peak |= level
        elif event.stream in held and event.type != "job.started":
            held.remove(event.stream)
            level.subtract(specs[event.stream])
    return peak


def test_eight_racing_workers_never_pass_a_limit(ledger, cli):
    description = Description(resources={"matlab": 3})
    ledger.port.set_site(SiteChange("local", fields=("resources",), description=description))
    ledger.set_limits("max_run=[u:PBS_GENERIC=3],[u:cat=5]", "max_run_res.ncpus=[o:PBS_ALL=11]")
    workers = [cli.start("worker", "--slots", 4) for _ in range(8)]
    ledger.submit_many(
        JobSpec(
            function="time:sleep", args=[0.002 * (n % 4)], owner=("ann", "bob", "cat")[n % 3],
            cpus=1 + (n % 7 == 0), resources={"matlab": int(n % 5 == 0)},
        )
        for n in range(900)
    )  # fmt: skip
    ledger.wait(*range(1, 901), timeout=150)
    for each in workers:
        each.terminate()
    assert ledger.count(state="succeeded") == 900
    peak = peaks(
        ledger, lambda owner, spec: {owner: 1, "cpus": spec.get("cpus", 1), **spec["resources"]}
    )
    assert peak == {"ann": 3, "bob": 3, "cat": 5, "cpus": 11, "matlab": 3}
    assert len({event.data["worker"] for event in ledger.audit(type="job.matched")}) > 1


def test_a_crowded_line_is_read_afresh_where_it_has_changed(ledger, worker, monkeypatch):
    monkeypatch.setattr(heads, "_UPKEEP", 1e-9)
    ledger.submit_many([JobSpec(command="true", memory=n % 150 + 1) for n in range(300)])
    assert worker.claim(1) + worker.claim(1) == ["1", "2"]
    ledger.cancel(3, 153, 4)
    ledger.hold(5)
    assert worker.claim(1) == ["6"]
    ledger.release(5)
    assert worker.claim(2) == ["5", "7"]
