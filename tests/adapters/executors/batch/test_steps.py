"""A SageMaker step on a real Slurm."""

import pytest
from msgspec import Raw, json

from jobledger.adapters.client import context
from jobledger.domain.job.work import Placement
from jobledger.domain.pipeline.definition import Definition, Step
from jobledger.domain.site.description import Description, Directory
from jobledger.engine.pipelines.messages import Kickoff
from tests.adapters.steps.test_steps import processing
from tests.conftest import tool

pytestmark = pytest.mark.xdist_group("slurm")


def test_a_step_runs_through_the_shared_scratch(slurm, ledger, workdir, tmp_path):
    tool("bwrap")
    (scratch := tmp_path / "scratch").mkdir()
    (workdir / "in").write_text("x")
    shared = (Directory("sharedScratch", str(scratch)),)
    site = Description("slurm", {"poll": "1s"}, directories=shared)
    ledger.port.add_sites({"hpc": site}, context.identity()[0], True)
    request = processing("echo $SLURM_JOB_ID | cat processing/in/in - > processing/out/copy")
    definition = Definition((Step("a", "Processing", Raw(json.encode(request))),))
    placement = Placement("hpc", {"s3://b": str(workdir)}, on_host=True, instances={"*": "local"})
    ledger.port.pipelines.start(Kickoff(definition, context.capture(False), {}, placement))
    ledger.worker(site="hpc").run(until_idle=True)
    run = ledger.port.pipelines.get(1)
    assert run.state == "succeeded", run
    assert (workdir / "out/copy").read_text().removeprefix("x").strip().isdigit()
