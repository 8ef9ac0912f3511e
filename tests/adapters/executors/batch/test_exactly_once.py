"""One remote job for each attempt, wherever its worker dies."""

import json

import pytest
from msgspec import Raw

from jobledger.adapters.client import context
from jobledger.domain.event import PRESENT
from jobledger.domain.experiment.plan import Plan, Tuning
from jobledger.domain.job.spec import Spec
from jobledger.engine.experiments.messages import Launch
from tests.adapters.executors.probe import Probe

pytestmark = pytest.mark.xdist_group("slurm")

DIE = "until [ -s pid ]; do sleep 0.05; done; kill -9 $(<pid)"
#: The stand-in that kills the worker, and what it does before and after.
STEPS = {
    "before its files are sent": ("tar", f"{DIE}; exit 1"),
    "while its files are sent": ("tar", f"head -c 1200 | real; {DIE}; exit 1"),
    "before the submission": ("sbatch", f"{DIE}; exit 1"),
    "while the submission is on its way": ("sbatch", f"{DIE}; sleep 1; real; exit"),
    "before it hears the id": ("sbatch", f"real; {DIE}; exit"),
    "at its first poll": ("squeue", f"{DIE}; exit 1"),
}


@pytest.fixture
def made(slurm):
    """Gives the jobs and elements that Slurm has got since the test began."""
    before = slurm.jobs().keys()
    return lambda: {id: state for id, (_, state) in slurm.jobs().items() if id not in before}


@pytest.mark.parametrize("step", STEPS)
def test_a_worker_is_killed(hpc, ledger, stand_ins, doomed, made, workdir, spooled, step):
    program, code = STEPS[step]
    stand_ins.put(program, f"if once; then {code}; fi; real")
    hpc.add(**stand_ins.options)
    id = hpc.submit("echo $JOBLEDGER_JOB_ID | tee -a ran", array="1-2")
    assert doomed().wait(60) == -9
    hpc.start()
    assert hpc.ended(id).state == "succeeded"
    elements = list(ledger.jobs(array=id))
    assert sorted((workdir / "ran").read_text().split()) == [f"{id}[1]", f"{id}[2]"]
    assert made().keys() == {each.native_id for each in elements}
    assert [(each.attempt, ledger.logs(each.id).decode()) for each in elements] == [
        (1, f"{each.id}\n") for each in elements
    ]
    hpc.stop()
    assert not spooled()


def test_a_job_that_ends_while_no_worker_lives_keeps_its_outcome(
    hpc, ledger, doomed, made, workdir, stand_ins, eventually
):
    hpc.add(over_ssh=True, **stand_ins.options)
    probe = Probe(workdir)
    id = hpc.submit(f"{probe.command}; echo x | tee out; exit 4", outputs=["out"])
    worker = doomed()
    eventually(lambda: ledger.job(id).state == "running")
    worker.terminate()
    worker.wait()
    probe.open()
    eventually(lambda: set(made().values()) == {"FAILED"})
    stand_ins.put("squeue", "true")
    hpc.start()
    job = hpc.ended(id)
    assert (job.attempt, job.exit_code, ledger.output(id, "out")) == (1, 4, b"x\n")


def test_an_adopted_trial_repeats_no_step_and_no_output(hpc, ledger, doomed, workdir, eventually):
    hpc.add()
    first, second = Probe(workdir, "first"), Probe(workdir, "second")
    step = "echo jobledger-step:"
    code = f"{step} 1; {first.command}; {step} 2; {second.command}; echo jobledger-final: 3"
    space = Raw(json.dumps({"x": {"_type": "choice", "_value": [1]}}).encode())
    trial, port = Spec(command=("sh", "-c", code), sites=("hpc",)), ledger.port
    port.experiments.start(Launch(Plan(space, trial, tuner=Tuning("grid")), context.capture(False)))
    worker = doomed()
    eventually(lambda: first.runs() and port.experiments.curve(1, 0, PRESENT).values)
    worker.kill()
    worker.wait()
    first.open()
    eventually(second.runs)
    hpc.start()
    expected = b"jobledger-step: 1\njobledger-step: 2\n"
    eventually(lambda: b"".join(port.live_output("1", 1, "stdout", 0)) == expected)
    second.open()
    assert hpc.ended("1").state == "succeeded"
    assert port.experiments.curve(1, 0, PRESENT).values == [1, 2]


def test_a_submission_that_times_out_is_found_by_its_token(
    hpc, ledger, stand_ins, made, eventually
):
    stand_ins.put("sbatch", "real; sleep 60")
    hpc.add(timeout="2s", **stand_ins.options).start()
    id = hpc.submit("true", queue="closed")
    native_id = eventually(lambda: ledger.job(id).native_id)
    assert (made(), len(stand_ins.calls("sbatch"))) == ({native_id: "PENDING"}, 1)


def test_a_duplicate_never_runs(hpc, stand_ins, made, workdir, eventually):
    stand_ins.put("sbatch", "cat > script; real < script > /dev/null; real < script")
    hpc.add(**stand_ins.options).start()
    job = hpc.ended(hpc.submit("echo $SLURM_JOB_ID >> ran; exit 5"))
    eventually(lambda: sorted(made().values()) == ["COMPLETED", "FAILED"])
    [ran] = (workdir / "ran").read_text().split()
    assert (job.exit_code, made()[ran]) == (5, "FAILED")


def test_what_was_cancelled_while_no_worker_lived_is_swept(
    hpc, ledger, slurm, made, workdir, spooled, eventually
):
    hpc.add().start()
    probe = Probe(workdir)
    ids = [hpc.submit(probe.command), hpc.submit("true", queue="closed", array="1-2")]
    kept = f"{ids[1]}[2]"
    eventually(lambda: probe.runs() and ledger.job(kept).native_id)
    hpc.stop()
    other = slurm.run("sbatch", "--parsable", "-pclosed", "-Jjl-1", "--wrap=true").strip()
    assert sorted(made().values()) == ["PENDING"] * 3 + ["RUNNING"]
    ledger.cancel(ids[0], f"{ids[1]}[1]")
    hpc.start()
    left = {other: "PENDING", ledger.job(kept).native_id: "PENDING"}
    eventually(lambda: {id: s for id, s in made().items() if s != "CANCELLED"} == left)
    eventually(lambda: all(name.startswith(f"jl-{ids[1]}x2-") for name in spooled()))
    assert spooled() and not probe.alive()
