"""Jobs from the ledger to PBS and back, through a worker."""

import pytest

from jobledger import JobSpec
from jobledger.adapters.executors.batch.pbs import Pbs
from jobledger.adapters.executors.batch.settings import Settings
from jobledger.adapters.executors.batch.shell import Shell
from jobledger.domain.job.state import FINAL
from tests.adapters.executors.batch.pbs.cases import WHOLE_NODE
from tests.adapters.executors.probe import Probe

AWKWARD = "a,b 'c' \"d\" $(false) 007 é\nnext"


@pytest.fixture
def start(ledger, cli, describe, workdir):
    """Adds the site, and starts its worker."""

    def started(**options):
        options = describe(**options).options
        ledger.add_site("hpc", executor="pbs", scratch=str(workdir), options=options, update=True)
        ledger.set_policy(backoff=0)
        return cli.start("worker", "--site", "hpc")

    return started


@pytest.fixture
def ended(ledger, eventually):
    def wait(id):
        return eventually(lambda: (job := ledger.job(id)).state in FINAL and job, 90)

    return wait


@pytest.fixture
def native(ledger, eventually):
    return lambda id: eventually(lambda: ledger.job(id).native_id)


def submit(ledger, command, **fields):
    return ledger.submit(JobSpec(command=command, site="hpc", **fields)).id


def failures(ledger, id):
    return [each.data["cause"] for each in ledger.history(id) if each.type == "job.attempt-failed"]


def test_a_script_runs_as_one_native_array_with_its_directives(
    pbs, cli, start, ended, native, workdir
):
    (workdir / "job.pbs").write_text(
        "#!/bin/bash\n#PBS -N sweep\n#PBS -J 1-5:2\n#PBS -l select=2:ncpus=2:mem=200mb\n"
        "#PBS -l walltime=10:00,place=free\n#PBS -A 007\n#PBS -m n\n#PBS -j oe\n"
        'cd "$PBS_O_WORKDIR"; echo "$PBS_JOBNAME $PBS_ARRAY_INDEX $(wc -l <"$PBS_NODEFILE")"\n'
        'printf %s "$ODD" > odd; exit $((PBS_ARRAY_INDEX == 3 ? 4 : 0))\n'
    )
    start()
    cli("submit", "job.pbs", "--site", "hpc", "--env", f"ODD={AWKWARD}")
    jobs = [ended(f"1[{index}]") for index in (1, 3, 5)]
    assert [job.state for job in jobs] == ["succeeded", "failed", "succeeded"]
    assert (workdir / "sweep.o1.5").read_text() == "sweep 5 2\n"
    assert (workdir / "odd").read_text() == AWKWARD
    number = native("1[3]").removesuffix("[3]")
    assert [job.native_id for job in jobs] == [f"{number}[{index}]" for index in (1, 3, 5)]
    there = pbs.attributes(f"{number}[]")
    assert "ODD" not in there["Variable_List"]
    assert {
        "Resource_List.select": "2:mem=200mb:ncpus=2",
        "Resource_List.walltime": "00:10:00",
        "Resource_List.place": "free",
        "Account_Name": "007",
        "Mail_Points": "n",
    }.items() <= there.items()


def test_why_it_waits_and_what_an_outside_qdel_does(
    pbs, ledger, cli, start, ended, native, eventually, workdir
):
    probe = Probe(workdir)
    start()
    running = submit(ledger, f"trap 'exit 0' TERM; {probe.command}")
    array = submit(ledger, "true", cpus=99, array="0-1")
    refused = submit(ledger, "true", queue="nowhere")
    eventually(lambda: "Can Never Run: Insufficient" in cli("why", f"{array}[1]").stdout)
    eventually(probe.runs)
    pbs.run("qdel", native(running), native(f"{array}[1]"))
    assert [ended(id).state for id in (running, f"{array}[1]")] == ["cancelled", "cancelled"]
    assert "deleted by " in cli("show", running).stdout
    assert ledger.job(f"{array}[0]").state not in FINAL
    assert ended(refused).cause == "submission"
    assert "qsub: Unknown queue" in cli("show", refused).stdout

    ledger.cancel(f"{array}[0]")
    pbs.wait(native(f"{array}[0]"), job_state="F")


def test_a_killed_workers_job_is_taken_up_and_not_made_again(
    pbs, ledger, start, ended, native, eventually, workdir
):
    probe, worker = Probe(workdir), start()
    id = submit(ledger, f"{probe.command}; exit 3")
    eventually(probe.runs)
    name = pbs.attributes(native(id))["Job_Name"]
    worker.kill()
    probe.open()
    pbs.wait(native(id), job_state="F")
    start()
    assert (ended(id).cause, len(probe.runs())) == ("exit-code", 1)
    assert len(pbs.run("qselect", "-x", "-N", name).stdout.split()) == 1


def test_a_job_whose_qsub_failed_after_making_it_is_found(pbs, ledger, start, ended, native):
    blocker = pbs.submit("sleep 600", *WHOLE_NODE)
    pbs.lose_next_answer()
    start()
    id = submit(ledger, "true")
    assert [native(id)] == pbs.named("jl-")
    pbs.run("qdel", blocker)
    assert (ended(id).state, len(pbs.calls("qsub"))) == ("succeeded", 2)


def test_an_outage_and_a_full_queue_fail_nothing(
    pbs, ledger, start, ended, native, eventually, workdir
):
    pbs.has_test_queues()
    probe = Probe(workdir)
    start(lost_after="0.5s", queue="one")
    first = submit(ledger, probe.command)
    eventually(probe.runs)
    with pbs.down():
        array = submit(ledger, "true", array="0-1")
        polls = len(pbs.calls("qselect"))
        eventually(lambda: len(pbs.calls("qselect")) > polls + 3)
        assert ledger.job(first).state == "running"
    eventually(lambda: "would exceed" in ledger.why(f"{array}[0]").reasons[-1].message)
    probe.open()
    jobs = [ended(id) for id in (first, f"{array}[0]", f"{array}[1]")]
    assert [(job.state, job.attempt) for job in jobs] == [("succeeded", 1)] * 3


def test_a_preemption_a_rerun_and_a_node_failure_are_not_the_jobs_failures(
    pbs, ledger, start, ended, native, eventually, workdir
):
    pbs.has_test_queues()
    preempted, rerun, once = (Probe(workdir, name) for name in ("preempted", "rerun", "once"))
    start()
    ids = [submit(ledger, each.command) for each in (preempted, rerun)]
    eventually(lambda: preempted.runs() and rerun.runs())
    pbs.preempt(native(ids[0]))
    pbs.rerun(native(ids[1]))
    eventually(lambda: len(preempted.runs() + rerun.runs()) == 4)
    preempted.open(), rerun.open()
    assert [(ended(id).state, failures(ledger, id)) for id in ids] == [
        ("succeeded", ["preempted"])
    ] * 2

    id = submit(ledger, once.command, never_twice=True)
    eventually(once.runs)
    pbs.fail_node()
    assert (ended(id).cause, len(once.runs())) == ("node", 1)


@pytest.mark.parametrize("keeps_history", [True, False])
def test_outcomes_are_known_with_or_without_history(pbs, ledger, start, ended, keeps_history):
    pbs.keep_history(keeps_history)
    start()
    array = submit(ledger, "exit $JOBLEDGER_ARRAY_INDEX", array="0-1")
    killed = submit(ledger, "kill -9 $$")
    greedy = submit(ledger, ["bash", "-c", "printf -v a %60000000s; sleep 600; :"], memory="50mb")
    causes = [ended(id).cause for id in (f"{array}[0]", f"{array}[1]", killed, greedy)]
    assert causes == [None, "exit-code", "signal", "memory"]


def test_a_job_with_broken_attributes_affects_no_other(pbs):
    odd = pbs.submit("true", "-h", "-A", "caf\udce9\nJob Id: 9999990.head\n    job_state = F")
    other = pbs.submit("true", "-h")
    settings = Settings(bin=str(pbs.bin))
    seen = Pbs(Shell(settings), settings).poll([odd, "9999990", other])
    assert {id: each.state for id, each in seen.items()} == {odd: "held", other: "held"}


@pytest.mark.xdist_group("slurm")
def test_over_ssh(ledger, sshd, start, ended, native):
    start(**sshd.options)
    array = submit(ledger, "exit $JOBLEDGER_ARRAY_INDEX", array="0-1")
    assert [ended(f"{array}[{index}]").cause for index in (0, 1)] == [None, "exit-code"]
    assert native(f"{array}[1]").endswith("[1]")
