import json

import pytest
from botocore.stub import ANY
from msgspec.structs import replace

from jobledger.adapters.client import context
from jobledger.adapters.client.supervising import working
from jobledger.domain.job.work import Placement
from jobledger.domain.pipeline.definition import Definition, Step
from jobledger.engine.pipelines.messages import Kickoff
from tests.conftest import REPOSITORY
from tests.engine.pipelines.test_runs import raw

EXAMPLE = REPOSITORY / "examples/sagemaker/pipeline.json"


@pytest.mark.parametrize("accuracy", [0.9, 0.5])
def test_the_sdks_pipeline_runs_on_a_sagemaker_site(aws, site, cli, ledger, accuracy):
    aws.s3.create_bucket(Bucket="wine")
    report = json.dumps({"accuracy": accuracy})
    aws.s3.put_object(Bucket="wine", Key="out/report/report.json", Body=report)

    def finish(name):
        aws.log(name, ["working"])
        aws.end(name)

    aws.on_step = finish
    run = ledger.start_pipeline(EXAMPLE, site="aws", instances={"*": "ml.c5.xlarge"})
    run.work()
    states = {step.name: step.state for step in run.steps()}
    if accuracy < 0.8:
        assert (states["TooPoor"], states["Transform"]) == ("failed", "skipped")
        assert not ledger.models()
        return
    assert run.show().state == "succeeded", run.show()
    assert [model.group for model in ledger.models()] == ["wine"]
    transform = aws.requests["CreateTransformJob"]
    assert transform["ModelName"] == aws.requests["CreateModel"]["ModelName"]
    assert transform["TransformResources"]["InstanceType"] == "ml.c5.xlarge"
    assert aws.requests["CreateModelPackage"]["ClientToken"]
    assert cli("logs", run.steps()[0].job).stdout == "working\n"


def test_stopping_a_pipeline_stops_its_job(aws, site, ledger, eventually):
    run = ledger.start_pipeline(EXAMPLE, site="aws")
    with working(ledger.worker(site="aws")):
        [name] = eventually(lambda: aws.jobs)
        run.stop()
        eventually(lambda: aws.status(name) == "Stopped")
    assert run.steps()[0].state == "cancelled" and aws.jobs == [name]


@pytest.fixture
def register(site, ledger):
    ledger.set_site("aws", allow_owners="*")

    def start(owner, group="g"):
        request = {"ModelPackageGroupName": group, "ModelApprovalStatus": "Approved"}
        definition = Definition((Step("register", "RegisterModel", raw(request)),))
        by = replace(context.capture(False), user=owner)
        run = ledger.port.pipelines.start(Kickoff(definition, by, placement=Placement("aws")))
        return ledger.pipeline(run.number)

    return start


def approvals(aws):
    found = aws.sagemaker.list_model_packages(ModelPackageGroupName="g")["ModelPackageSummaryList"]
    return [each["ModelApprovalStatus"] for each in found]


def test_sagemaker_gets_the_approval_that_the_ledger_gives(aws, ledger, register):
    for owner in ("ann", "bob", "ann"):
        assert register(owner).work().state == "succeeded"
    models = ledger.models()
    wanted = ["Approved", "PendingManualApproval", "Approved"]
    assert approvals(aws) == [each.approval for each in models] == wanted
    assert models[1].reason.endswith("only ann or an operator may give")


def test_a_group_has_the_same_owner_by_its_arn(aws, stubs, ledger, register):
    """moto knows a group only by its name."""
    first = register("ann")
    first.work()
    made = {"ModelPackageArn": first.steps()[0].properties["ModelPackageArn"]}
    arn = "arn:aws:sagemaker:us-east-1:123456789012:model-package-group/g"
    asked = {"ModelPackageGroupName": arn, "ModelApprovalStatus": "PendingManualApproval"}
    stubs["create_model_package"].add_response(
        "create_model_package", made, asked | {"ClientToken": ANY}
    )
    assert register("bob", arn).work().state == "succeeded"
    assert [(each.group, each.version) for each in ledger.models()] == [("g", 1), ("g", 2)]


def test_the_ledger_says_if_a_group_got_its_owner_while_a_step_ran(aws, ledger, register):
    late = register("bob")
    register("ann").work()
    late.work()
    assert approvals(aws) == ["Approved", "Approved"]
    assert "SageMaker has it as Approved" in ledger.models()[1].reason


def test_site_check_passes_though_no_file_can_come_back(site, cli):
    assert "job 1 ran, and its output came back" in cli("site", "check", "aws").stdout
