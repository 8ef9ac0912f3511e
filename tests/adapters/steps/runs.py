"""Requests for steps, and runs whose last step a test looks at."""

import io
import tarfile
from pathlib import Path

from msgspec import Raw, json

from jobledger.adapters.client import context
from jobledger.domain.event import PRESENT
from jobledger.domain.job.work import Placement
from jobledger.domain.pipeline.definition import Definition, Step
from jobledger.engine.pipelines.messages import Kickoff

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
COPY = "cp -r /opt/ml/processing/in/* /opt/ml/processing/out"


def processing(line=COPY, source="s3://b/in", sink="s3://b/out", **of_input):
    given = {"S3Uri": source, "LocalPath": "/opt/ml/processing/in"} | of_input
    made = {"S3Uri": sink, "LocalPath": "/opt/ml/processing/out"}
    return {
        "AppSpecification": {"ImageUri": "old", "ContainerEntrypoint": ["sh", "-c", line]},
        "ProcessingResources": {"ClusterConfig": {"InstanceType": "local"}},
        "ProcessingInputs": [{"InputName": "in", "S3Input": given}],
        "ProcessingOutputConfig": {"Outputs": [{"OutputName": "out", "S3Output": made}]},
    }


def transform(environment=None, isolated=False, **more):
    """Its request, and the Model step that goes before it."""
    container = {"Image": "i", "ModelDataUrl": "s3://b/model.tgz", "Environment": environment}
    model = {"PrimaryContainer": container, "EnableNetworkIsolation": isolated}
    rows = {"DataSource": {"S3DataSource": {"S3Uri": "s3://b/rows"}}, "SplitType": "Line"}
    request = {
        "ModelName": {"Get": "Steps.m.ModelName"},
        "TransformInput": rows | {"ContentType": "text/csv"},
        "TransformOutput": {"S3OutputPath": "s3://b/out", "AssembleWith": "Line"},
        "TransformResources": {"InstanceType": "local"},
    }
    return request | more, step("m", "Model", model)


def step(name, type, arguments, job=None, **fields):
    return Step(name, type, Raw(json.encode(arguments)), job, **fields)


def pack(archive, texts):
    with tarfile.open(archive, "w:gz") as tar:
        for name, text in texts.items():
            (member := tarfile.TarInfo(name)).size = len(text.encode())
            tar.addfile(member, io.BytesIO(text.encode()))


def texts(directory):
    """Of all its files, by name."""
    files = (path for path in Path(directory).rglob("*") if path.is_file())
    return {str(path.relative_to(directory)): path.read_text() for path in files}


def model_of(result, bucket):
    uri = json.decode(result.properties)["ModelArtifacts"]["S3ModelArtifacts"]
    with tarfile.open(bucket / uri.removeprefix("s3://b/")) as tar:
        return {each.name: tar.extractfile(each).read().decode() for each in tar}


class Runs:
    """Calling it runs a pipeline with a worker of its own, and gives the last step's result."""

    def __init__(self, ledger, **placement):
        self._ledger, self._placement = ledger, placement

    def start(self, type, arguments, *before, job=None, files=(), variables=None, **placement):
        steps = (*before, step("a", type, arguments, job, is_cached=True, property_files=files))
        kickoff = Kickoff(
            Definition(steps), context.capture(False), {}, Placement(**self._placement | placement),
            environment=variables or {},
        )  # fmt: skip
        self.number = self._ledger.port.pipelines.start(kickoff).number

    def stage(self):
        return self._ledger.port.pipelines.steps(self.number, -1, PRESENT)[-1].stage

    def ended(self):
        self._ledger.pipeline(self.number).wait(timeout=60)
        return self.stage()

    def result(self):
        stage = self.ended()
        assert stage.state == "succeeded", (stage.reason, stage.job and self.logs("stderr"))
        return stage.result

    def logs(self, stream="stdout"):
        return self._ledger.logs(self.stage().job, stream=stream).decode()

    def stop(self):
        self._ledger.port.pipelines.stop(self.number, None)

    def __call__(self, *arguments, **options):
        self._work(arguments, options)
        return self.result()

    def failure(self, *arguments, **options):
        self._work(arguments, options)
        stage = self.ended()
        assert stage.state == "failed"
        return stage.reason

    def _work(self, arguments, options):
        self.start(*arguments, **options)
        self._ledger.worker(site=self._placement.get("site", "local")).run(until_idle=True)
