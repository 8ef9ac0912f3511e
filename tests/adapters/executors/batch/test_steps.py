"""SageMaker's steps on a real Slurm."""

import os

import pytest
from msgspec import json

from jobledger.adapters.steps import contents
from jobledger.domain.job.work import PropertyFile
from tests.adapters.executors.probe import Probe
from tests.adapters.steps.runs import COPY, TRAIN, Runs, model_of, pack, processing, texts
from tests.conftest import tool

pytestmark = pytest.mark.xdist_group("slurm")


@pytest.fixture
def runs(ledger, workdir):
    tool("bwrap")
    (workdir / "in").write_text("x")
    return Runs(ledger, site="hpc", maps={"s3://b": str(workdir)}, on_host=True)


def test_a_steps_files_go_over_ssh_and_come_back(hpc, runs, workdir, spooled):
    pack("code.tgz", {"fit.sh": "echo $SLURM_JOB_ID > $SM_MODEL_DIR/é; echo loss=0.5"})
    hpc.add(over_ssh=True).start()
    runs.start("Training", TRAIN)
    assert model_of(result := runs.result(), workdir)["é"].strip().isdigit()
    assert json.decode(result.properties)["FinalMetricDataList"][0]["Value"] == 0.5
    hpc.stop()
    assert not spooled()


@pytest.mark.parametrize(("over_ssh", "end"), [(False, "kill"), (True, "terminate")])
def test_a_step_is_adopted_and_not_run_again(
    hpc, runs, ledger, doomed, workdir, spooled, eventually, over_ssh, end
):
    hpc.add(over_ssh=over_ssh)
    line = f"{(probe := Probe(workdir)).command}; {COPY}; echo 1 > /opt/ml/processing/out/r"
    runs.start("Processing", processing(line), files=(PropertyFile("r", "r", "out"),))
    worker = doomed()
    eventually(probe.runs)
    getattr(worker, end)()
    worker.wait(60)
    (workdir / "in").write_text("edited since")
    hpc.start()
    probe.open()
    result = runs.result()
    assert (texts("out"), list(result.documents)) == ({"in": "x", "r": "1\n"}, ["r"])
    assert (len(probe.runs()), ledger.job(runs.stage().job).attempt) == (1, 1)
    assert result.inputs == {"s3://b/in": contents.tree({"": "out/in"})}
    hpc.stop()
    assert not spooled()


def test_a_worker_that_dies_as_it_sends_a_steps_files_is_followed(hpc, runs, stand_ins, doomed):
    die = "until [ -s pid ]; do sleep 0.05; done; kill -9 $(<pid)"
    stand_ins.put("tar", f"if once; then head -c 2000 | real; {die}; exit 1; fi; real")
    hpc.add(over_ssh=True, **stand_ins.options)
    runs.start("Processing", processing())
    assert doomed().wait(60) == -9
    hpc.start()
    runs.result()
    assert texts("out") == {"in": "x"}


def test_a_cancel_leaves_no_process_and_no_file(hpc, runs, workdir, spooled, eventually):
    hpc.add().start()
    probe = Probe(workdir)
    runs.start("Processing", processing(f"{COPY}; {probe.command}"))
    eventually(probe.runs)
    runs.stop()
    eventually(lambda: not probe.alive() and not spooled())
    assert not os.path.exists("out")
