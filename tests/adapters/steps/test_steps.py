"""Steps on a real worker."""

import tarfile

import pytest
from msgspec import Raw, json

from jobledger.adapters.client import context
from jobledger.domain.errors import BadInput
from jobledger.domain.event import PRESENT
from jobledger.domain.job.work import Placement
from jobledger.domain.pipeline.definition import Definition, Step
from jobledger.engine.pipelines.messages import Kickoff
from tests.conftest import tool

TRAIN = {
    "AlgorithmSpecification": {
        "TrainingImage": "fit:1",
        "MetricDefinitions": [{"Name": "loss", "Regex": "loss=(.*)"}],
    },
    "ResourceConfig": {"InstanceType": "local"},
    "OutputDataConfig": {"S3OutputPath": "s3://b/out"},
    "HyperParameters": {
        "sagemaker_program": '"fit.sh"',
        "sagemaker_submit_directory": '"s3://b/code.tgz"',
        "depth": "3",
    },
}


@pytest.fixture
def run(ledger):
    def go(type, arguments, **placement):
        steps = (Step("a", type, Raw(json.encode(arguments)), is_cached=True),)
        kickoff = Kickoff(Definition(steps), context.capture(False), {}, Placement(**placement))
        number = ledger.port.pipelines.start(kickoff).number
        ledger.worker().run(until_idle=True)
        [node] = ledger.port.pipelines.steps(number, -1, PRESENT)
        assert node.stage.state == "succeeded", node.stage.reason
        return node.stage.result

    return go


def test_the_cache_misses_when_a_script_or_an_output_changes_and_no_path_does(run, workdir):
    job = {"command": ["sh", "make.sh"], "writes": ["out"]}
    (script := workdir / "make.sh").write_text("echo 1 > out")
    assert [bool(run("Job", job).cached) for _ in range(2)] == [False, True]
    out = workdir / "out"
    for change in (
        lambda: script.write_text("echo 2 > out"),
        out.unlink,
        lambda: out.write_text(""),
    ):
        change()
        assert not run("Job", job).cached
        assert out.read_text() == "2\n"


def test_a_training_script_gets_sagemakers_layout_on_the_host(run, workdir):
    tool("bwrap")
    (workdir / "fit.sh").write_text('echo "$@" $SM_HP_DEPTH > $SM_MODEL_DIR/m; echo loss=0.5')
    with tarfile.open("code.tgz", "w:gz") as tar:
        tar.add("fit.sh")
    placement = {"maps": {"s3://b": str(workdir)}, "on_host": True}
    made = json.decode(run("Training", TRAIN, **placement).properties)
    assert made["FinalMetricDataList"][0]["Value"] == 0.5
    with tarfile.open(made["ModelArtifacts"]["S3ModelArtifacts"].removeprefix("s3://b/")) as tar:
        assert tar.extractfile("m").read() == b"--depth 3 3\n"
    assert run("Training", TRAIN, **placement).cached


def test_an_output_that_is_not_mapped_is_refused_before_anything_runs(run):
    with pytest.raises(BadInput, match="its output s3://b/out is not mapped"):
        run("Training", TRAIN)
