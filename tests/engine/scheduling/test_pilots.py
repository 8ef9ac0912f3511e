"""Which jobs are for pilots, how many pilots they need, and what `why` says."""

import pytest

from jobledger import BadInput
from jobledger.domain.capacity import Resources
from jobledger.domain.matching import Room

FREE = Resources(8, 1 << 30, 0)


@pytest.fixture
def hpc(ledger):
    options = {"pilots": "3", "pilot_cpus": "4", "pilot_walltime": "1h", "queue": "main"}
    ledger.add_site("hpc", executor="slurm", options=options)


@pytest.fixture
def pilot(ledger, hpc, puppet):
    def join(seconds=3000):
        leaves_at = ledger.port.now() + seconds * 10**6
        return puppet(ledger.port, 4, site="hpc", pilot="77", leaves_at=leaves_at)

    return join


@pytest.fixture
def feeder(ledger, hpc, puppet):
    return puppet(ledger.port, site="hpc", hands_over=True)


def claim(worker, **room):
    return [order.job for order in worker.sync(room=Room(FREE, **room)).orders]


def test_a_pilot_takes_only_jobs_that_can_end_in_its_time(pilot, submit):
    long, short, _ = submit(walltime=600), submit(walltime=60), submit()
    it = pilot()
    assert claim(it, seconds=0) == []
    assert claim(it, seconds=599) == [short]
    assert claim(it, seconds=600) == [long]
    assert claim(it, seconds=3000) == []


def test_jobs_that_no_pilot_could_fit_go_to_the_scheduler_and_no_others(feeder, pilot, submit):
    fits = [submit(walltime=60), submit(walltime=61, cpus=2, queue="main")]
    others = [
        submit(), submit(walltime=3500), submit(walltime=62, cpus=5),
        submit(walltime=63, memory=1 << 20), submit(walltime=64, queue="gpu"),
        submit(walltime=65, account="physics"),
    ]  # fmt: skip
    taken = claim(feeder, spares_pilots=True) + claim(feeder, spares_pilots=True)
    assert sorted(taken) == others
    assert claim(pilot(), seconds=3000) == fits


def test_jobs_of_one_shape_are_divided_by_their_queues_in_order(feeder, pilot, submit):
    first, second, third = (submit(walltime=60, queue=queue) for queue in (None, "gpu", None))
    it = pilot()
    assert claim(it, seconds=3000) == [first]
    assert claim(feeder, spares_pilots=True) == [second]
    assert claim(it, seconds=3000) == [third]


def test_a_site_may_say_how_long_a_job_with_no_walltime_lasts(ledger, feeder, pilot, submit):
    ledger.set_site("hpc", options={"pilot_assume": "10m"})
    id, it = submit(), pilot()
    assert claim(feeder, spares_pilots=True) == claim(it, seconds=599) == []
    assert claim(it, seconds=600) == [id]


def test_the_backlog_counts_the_pilots_that_waiting_jobs_would_fill(ledger, hpc, submit):
    def wanted():
        return ledger.port.backlog("hpc").wanted

    submit()
    submit(walltime=60, hold=True)
    submit(walltime=60, sites=("local",))
    submit(walltime=60, start_after=ledger.port.now() + 10**9)
    assert wanted() == 0
    submit(walltime=60, array="1-5")
    assert wanted() == 2
    submit(walltime=60, array="1-500")
    assert wanted() == 3
    ledger.set_limits("max_run=[o:PBS_ALL=4]")
    assert wanted() == 1
    ledger.drain_site("hpc")
    assert wanted() == 0


def test_the_backlog_names_the_pilots_at_work(ledger, pilot, submit):
    it = pilot()
    assert (found := ledger.port.backlog("hpc")).pilots == ["77"] and not found.is_busy
    submit(walltime=60)
    claim(it, seconds=3000)
    assert ledger.port.backlog("hpc").is_busy


def test_why_says_that_a_job_waits_for_a_pilot(feeder, pilot, submit, reasons):
    id = submit(walltime=600, sites=("hpc",))
    assert "waits for a pilot: none of at most 3" in reasons(id)["pilot"]
    assert "pilot" not in reasons(submit(sites=("hpc",)))
    pilot(seconds=100)
    assert "1 of at most 3 are at work, and none has time left" in reasons(id)["pilot"]
    feeder.leave()
    assert "only while `jobledger worker --site hpc` runs" in reasons(id)["pilot"]
    assert "it gives no walltime" in reasons(submit(sites=("hpc",)))["no-worker"]


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"pilots": "many"}, "option pilots: 'many' is not a whole number"),
        ({"pilot_cpu": "2"}, "there is no option pilot_cpu"),
        ({"pilot_walltime": "30"}, "option pilot_walltime: '30' is not a duration"),
        ({"pilot_walltime": "30s"}, "a minute or more"),
        ({"pilot_assume": "2h"}, "has time for jobs of up to 56m"),
        ({"pilot_cpus": "0"}, "at least one CPU"),
        ({"pilot_ca_file": "~/ca.pem"}, "an absolute path"),
    ],
)
def test_a_bad_option_is_refused_when_it_is_set(ledger, hpc, options, said):
    with pytest.raises(BadInput, match=said):
        ledger.set_site("hpc", options=options)


def test_only_a_cluster_keeps_pilots(ledger):
    with pytest.raises(BadInput, match="slurm or pbs"):
        ledger.set_site("local", options={"pilots": "1"})


def test_an_idle_pilot_with_time_for_the_jobs_is_counted_on(ledger, pilot, submit):
    submit(walltime=600)
    pilot(seconds=100)
    assert ledger.port.backlog("hpc").wanted == 1
    pilot()
    assert ledger.port.backlog("hpc").wanted == 0


@pytest.mark.parametrize(
    "directive",
    [
        "#SBATCH --nodes=2",
        "#SBATCH --constraint=avx512",
        "#SBATCH --mail-type=END",
        "#PBS -l select=2:ncpus=1",
    ],
)
def test_a_script_that_needs_its_scheduler_goes_to_no_pilot(
    ledger, cli, feeder, pilot, workdir, directive
):
    plain = "#SBATCH --ntasks=1" if "SBATCH" in directive else "#PBS -l select=1:ncpus=1"
    for line in (directive, plain):
        (workdir / "job.sh").write_text(f"#!/bin/sh\n{line}\ntrue\n")
        cli("submit", "--site", "hpc", "--walltime", "1m", "job.sh")
    assert claim(pilot(), seconds=3000) == ["2"]
    assert claim(feeder, spares_pilots=True) == ["1"]
    assert ledger.verify().ok
