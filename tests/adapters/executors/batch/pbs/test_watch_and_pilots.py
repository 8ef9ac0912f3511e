"""`watch`, pilots and `site check` on PBS."""

import sys

from jobledger import JobSpec


def test_a_job_is_followed_and_one_that_ended_unseen_is_found(ledger, pbs):
    def watch():
        problems = []
        poll = ledger.watch_site(
            "hpc", once=True, scheduler="pbs", options=pbs.options, on_problem=problems.append
        )
        assert not problems and poll.nodes
        return poll.events

    running, unseen = pbs.submit("sleep 100"), pbs.submit("exit 3")
    pbs.wait(running, job_state="R")
    pbs.wait(unseen, job_state="F")
    watch()
    assert (ledger.job(f"hpc:{running}").state, ledger.job(f"hpc:{unseen}").exit_code) == (
        "running",
        3,
    )
    pbs.run("qdel", running)
    pbs.wait(running, job_state="F")
    watch()
    assert ledger.job(f"hpc:{running}").state == "cancelled"
    assert watch() == 0


def test_a_site_passes_its_check_and_runs_jobs_through_a_pilot(ledger, pbs, workdir):
    options = {"poll": "0.3s", "pilots": "1", "pilot_idle": "1s", "python": sys.executable}
    ledger.add_site("hpc", executor="pbs", scratch=str(workdir), options=options | pbs.options)
    assert [each for each in ledger.check_site("hpc") if each.result == "fault"] == []
    id = ledger.submit(JobSpec(command=["true"], site="hpc", walltime="1m")).id
    ledger.work(site="hpc", until_idle=True)
    assert (ledger.job(id).state, ledger.job(id).native_id) == ("succeeded", None)
