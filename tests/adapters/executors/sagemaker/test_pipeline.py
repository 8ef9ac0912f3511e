import json

import pytest

from tests.conftest import REPOSITORY

EXAMPLE = REPOSITORY / "examples/sagemaker/pipeline.json"


@pytest.mark.parametrize("accuracy", [0.9, 0.5])
def test_the_sdks_pipeline_runs_on_a_sagemaker_site(aws, cli, ledger, accuracy):
    options = [f"--option={name}={value}" for name, value in aws.options.items()]
    cli("site", "add", "aws", "--executor=sagemaker", "--cpus=8", "--memory=32gb", *options)
    aws.s3.create_bucket(Bucket="wine")
    report = json.dumps({"accuracy": accuracy})
    aws.s3.put_object(Bucket="wine", Key="out/report/report.json", Body=report)

    def finish(name):
        aws.log(name, ["working"])
        aws.end(name, ModelArtifacts={"S3ModelArtifacts": "s3://wine/out/model.tar.gz"})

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
