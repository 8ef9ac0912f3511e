"""However a job ends on Slurm, the ledger has the true state and cause."""

import time

import pytest
from msgspec.structs import replace

from tests.adapters.executors.probe import Probe

pytestmark = pytest.mark.xdist_group("slurm")

#: A controller that has forgotten its ended jobs, as it does after MinJobAge.
FORGETFUL = 'exec /usr/bin/squeue "${@/--states=all/--states=PD,R,CG}"'
forgetting = pytest.mark.parametrize("forgets", [False, True], ids=["listed", "forgotten"])


@pytest.fixture
def forgets():
    return False


@pytest.fixture
def running(hpc, ledger, workdir, stand_ins, forgets, eventually):
    """Starts a job that waits at its gate, and gives it with its probe."""
    stand_ins.put("squeue", FORGETFUL if forgets else "real")
    hpc.add(**stand_ins.options).start()

    def start(before="", **spec):
        probe = Probe(workdir)
        id = hpc.submit(before + probe.command, **spec)
        eventually(lambda: probe.runs() and ledger.job(id).state == "running")
        return ledger.job(id), probe

    return start


@forgetting
def test_exit_codes_and_signals_are_known(hpc, ledger, running):
    commands = ("exit 3", "exit 143", "kill -TERM $$", "kill -SEGV $$", ["no-such-program"])
    ids = [hpc.submit(command) for command in commands]
    ends = [ledger.attempts(hpc.ended(id).id)[0] for id in ids]
    assert [(end.cause, end.exit_code, end.signal) for end in ends] == [
        *(("exit-code", 3, None), ("exit-code", 143, None)),
        *(("signal", None, 15), ("signal", None, 11), ("exit-code", 127, None)),
    ]


@forgetting
def test_an_outside_scancel_cancels_it_whatever_its_status(hpc, ledger, slurm, running):
    job, _ = running("trap 'echo bye; exit 0' TERM; ", retries=2)
    slurm.run("scancel", job.native_id)
    job = hpc.ended(job.id)
    assert (job.state, job.attempt, job.message) == ("cancelled", 1, "cancelled with scancel")
    assert ledger.logs(job.id) == b"bye\n"


def test_an_outside_scancel_of_a_waiting_job_cancels_it(hpc, ledger, slurm, running, eventually):
    id = hpc.submit("true", queue="closed")
    slurm.run("scancel", eventually(lambda: ledger.job(id).native_id))
    assert (hpc.ended(id).state, ledger.job(id).started_at) == ("cancelled", None)


def test_an_outside_scancel_of_one_waiting_element_cancels_it(hpc, ledger, slurm, eventually):
    hpc.add()
    id = hpc.submit("true", queue="closed", array="1-3")
    hpc.start()
    slurm.run("scancel", eventually(lambda: ledger.job(f"{id}[2]").native_id))
    assert (hpc.ended(f"{id}[2]").state, ledger.job(f"{id}[1]").state) == ("cancelled", "matched")


@forgetting
def test_a_preemption_is_an_infrastructure_retry(hpc, ledger, slurm, running):
    ledger.set_policy(infrastructure_retries=1)
    job, probe = running(retries=0)
    slurm.run("sbatch", "-purgent", "-c16", "-o/dev/null", "--wait", "--wrap=true")
    probe.open()
    assert hpc.ended(job.id).state == "succeeded"
    assert [attempt.cause for attempt in ledger.attempts(job.id)] == ["preempted", None]


def test_a_requeue_ends_the_attempt_and_the_job_does_not_run_again(hpc, slurm, running):
    job, probe = running()
    slurm.run("scontrol", "requeue", job.native_id)
    job = hpc.ended(job.id)
    assert (job.cause, job.message) == ("preempted", "the scheduler requeued it")
    assert (slurm.jobs()[job.native_id][1], len(probe.runs())) == ("CANCELLED", 1)


def test_a_rerun_while_no_worker_looks_does_nothing(hpc, slurm, running, eventually):
    job, probe = running()
    hpc.stop()
    slurm.run("scontrol", "requeue", job.native_id)
    eventually(lambda: slurm.jobs()[job.native_id][1] == "PENDING")
    time.sleep(2)  # A node refuses a job in the second in which it killed it.
    slurm.run("scontrol", "update", f"job={job.native_id}", "starttime=now")
    eventually(lambda: slurm.jobs()[job.native_id][1] == "COMPLETED")
    hpc.start()
    assert (hpc.ended(job.id).cause, len(probe.runs())) == ("preempted", 1)


def test_a_failed_node_is_the_cause(hpc, slurm, running):
    job, _ = running(never_twice=True)
    slurm.run("scontrol", "update", "node=localhost", "state=down", "reason=test")
    try:
        assert hpc.ended(job.id).cause == "node"
    finally:
        slurm.run("scontrol", "update", "node=localhost", "state=resume", check=False)
        slurm.restart_node()


@pytest.mark.parametrize("forgets", [True], ids=["forgotten"])
def test_slurms_own_time_limit_is_the_walltime(hpc, slurm, running):
    job, _ = running(walltime="1m")
    slurm.run("scontrol", "update", f"job={job.native_id}", "endtime=now+1")
    assert hpc.ended(job.id).cause == "walltime"


def test_a_kill_for_memory_is_told_by_the_scheduler(hpc, running, stand_ins):
    """No cgroup can limit memory here, so the job kills itself and the listing is edited."""
    stand_ins.put("squeue", "real | sed 's/|FAILED|/|OUT_OF_MEMORY|/'")
    assert hpc.ended(hpc.submit("kill -9 $$")).cause == "memory"


def test_a_job_that_vanishes_is_looked_up_in_the_history(hpc, ledger, running, stand_ins):
    row = "{0}|NODE_FAIL|0:0|n1|01:02.500||jl-1\n{0}.batch|CANCELLED||n1|01:02.500|2048K|batch"
    hpc.stop()
    stand_ins.put("sacct", f"echo '{row.format('@')}' | sed \"s/@/${{3#--jobs=}}/\"")
    stand_ins.put("squeue", "true")
    hpc.start()
    id = hpc.submit("true", queue="closed")
    assert hpc.ended(id).cause == "node"
    [attempt] = ledger.attempts(id)
    assert (attempt.cpu_seconds, attempt.peak_memory_bytes) == (62.5, 2 << 20)


def test_a_job_that_vanishes_with_no_history_is_lost_only_after_a_grace_time(
    hpc, ledger, slurm, stand_ins, eventually, workdir
):
    stand_ins.put("squeue", "true")
    hpc.add(**stand_ins.options).start()
    job = hpc.ended(hpc.submit("touch ran", queue="closed"))
    assert job.cause == "lost" and (job.ended_at - job.submitted_at).total_seconds() >= 2
    slurm.run("scontrol", "update", f"job={job.native_id}", "partition=main")
    eventually(lambda: slurm.jobs()[job.native_id][1] not in ("PENDING", "RUNNING"))
    assert not (workdir / "ran").exists()


def test_while_accounting_is_down_no_job_is_lost_and_others_end(hpc, ledger, stand_ins, eventually):
    stand_ins.put("sacct", "echo 'sacct: error: Connection refused' >&2; exit 1")
    stand_ins.put("squeue", "real | sed /PENDING/d")
    hpc.add(lost_after="0.2s", **stand_ins.options).start()
    hidden = hpc.submit("true", queue="closed")
    eventually(lambda: len(stand_ins.calls("sacct")) > 4)
    assert (hpc.ended(hpc.submit("exit 2")).exit_code, ledger.job(hidden).state) == (2, "matched")


def test_a_poll_that_omits_a_job_changes_nothing(hpc, ledger, running, stand_ins, eventually):
    job, probe = running()
    stand_ins.put("squeue", "once || real")
    calls = len(stand_ins.calls("squeue"))
    eventually(lambda: len(stand_ins.calls("squeue")) > calls + 15)
    assert ledger.job(job.id) == job
    probe.open()
    assert hpc.ended(job.id).state == "succeeded"


def test_an_outage_fails_nothing(hpc, ledger, slurm, running, eventually, caplog):
    (job, probe), waiting = running(), hpc.submit("true", queue="closed")
    eventually(lambda: ledger.job(waiting).native_id)
    slurm.stop("slurmctld")
    during = hpc.submit("true")
    eventually(lambda: "cannot reach the cluster" in caplog.text)
    probe.open()
    assert hpc.ended(job.id).state == "succeeded"
    slurm.start_controller()
    slurm.run("scontrol", "update", f"job={ledger.job(waiting).native_id}", "partition=main")
    assert [(hpc.ended(id).state, ledger.job(id).attempt) for id in (waiting, during)] == [
        ("succeeded", 1)
    ] * 2


def test_a_login_node_that_is_down_is_waited_for_and_its_home_is_the_default_scratch(
    hpc, ledger, describe, sshd, tmp_path, eventually, caplog
):
    (config := tmp_path / "config").write_text(f"ProxyCommand false\n{sshd.config.read_text()}")
    described = describe(ssh="login", ssh_config=str(config))
    ledger.port.add_sites({"hpc": replace(described, directories=())}, "root", True)
    id = hpc.submit("pwd", inputs=str(config))
    hpc.start()
    eventually(lambda: "cannot reach the cluster: ssh login" in caplog.text)
    config.write_text(sshd.config.read_text())
    assert (hpc.ended(id).state, ledger.job(id).attempt) == ("succeeded", 1)
    assert ledger.logs(id).decode().startswith(f"{sshd.home}/home/.cache/jobledger-root/")


def test_a_full_queue_is_waited_for_and_takes_an_array_in_parts(hpc, stand_ins):
    refusal = "echo 'sbatch: error: QOSMaxSubmitJobPerUserLimit' >&2; exit 1"
    stand_ins.put("sbatch", f"case $* in *--array=0-[2-9]*) {refusal};; esac; real")
    hpc.add(**stand_ins.options)
    id = hpc.submit("true", array="0-3")
    hpc.start()
    assert (hpc.ended(id).state, len(stand_ins.calls("sbatch"))) == ("succeeded", 3)


def test_why_names_the_limit_that_keeps_jobs_out(hpc, ledger, stand_ins, eventually, workdir):
    refusal = "echo 'sbatch: error: QOSMaxSubmitJobPerUserLimit' >&2; exit 1"
    stand_ins.put("sbatch", f"[ -e {workdir}/room ] || {{ {refusal}; }}; real")
    hpc.add(**stand_ins.options)
    ids = [hpc.submit("true"), hpc.submit("true")]
    hpc.start()
    for id in ids:
        eventually(lambda id=id: "QOSMaxSubmitJobPerUserLimit" in str(ledger.why(id).reasons))
    (workdir / "room").touch()
    assert [hpc.ended(id).state for id in ids] == ["succeeded"] * 2
    assert [e.data for e in ledger.history(ids[0])].count(
        {"reason": "it takes no more jobs for now: QOSMaxSubmitJobPerUserLimit"}
    ) == 1


def test_a_scratch_directory_that_the_nodes_lack_is_named(hpc, stand_ins):
    stand_ins.put("sbatch", "sed 's|^jl_root=|&/elsewhere|' | real")
    hpc.add(**stand_ins.options).start()
    job = hpc.ended(hpc.submit("true"))
    assert job.cause == "submission" and "that the nodes share" in job.message
