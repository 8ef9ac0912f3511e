"""A SageMaker step on PBS."""

from tests.adapters.steps.runs import COPY, Runs, processing, texts
from tests.conftest import tool


def test_a_step_runs_through_the_spool(hpc, ledger, workdir, spooled):
    tool("bwrap")
    (workdir / "in").write_text("x")
    hpc.add().start()
    runs = Runs(ledger, site="hpc", maps={"s3://b": str(workdir)}, on_host=True)
    runs.start(
        "Processing", processing(f"{COPY}; printf ${{PBS_JOBID%%.*}} > /opt/ml/processing/out/id")
    )
    runs.result()
    assert texts("out") == {
        "in": "x",
        "id": ledger.job(runs.stage().job).native_id.partition(".")[0],
    }
    hpc.stop()
    assert not spooled()
