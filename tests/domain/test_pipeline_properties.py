"""A wrong path into a step's properties shows before anything runs."""

import botocore.session
import pytest
from msgspec import Raw, json

from jobledger.domain.experiment.plan import Plan
from jobledger.domain.job.spec import Spec
from jobledger.domain.pipeline.definition import Definition, Step
from jobledger.domain.pipeline.graph import Graph
from jobledger.domain.pipeline.properties import RESPONSES
from jobledger.domain.pipeline.response_shapes import BOTOCORE, SHAPES

OUTPUTS = {"ProcessingOutputConfig": {"Outputs": [{"OutputName": "train"}]}, "Newer": {"A": 1}}
STEPS = (
    Step("p", "Processing", Raw(json.encode(OUTPUTS))),
    Step("bare", "Processing"),
    *(Step(kind, kind) for kind in ("Training", "Transform", "Model", "RegisterModel", "Tuning")),
    Step("ours", "Tuning", plan=Plan(Raw(b'{"x": {}}'), Spec(function="m:f"))),
)


def problems(path):
    user = Step("user", "Fail", Raw(json.encode({"ErrorMessage": {"Get": f"Steps.{path}"}})))
    return Graph(Definition((*STEPS, user))).problems


@pytest.mark.parametrize(
    "path",
    [
        "p.ProcessingOutputConfig.Outputs['train'].S3Output.S3Uri",
        "p.ProcessingOutputConfig.Outputs[0].OutputName",
        "p.Newer.A",
        "Training.FinalMetricDataList['val:auc'].Value",
        "Training.HyperParameters['any']",
        "Transform.TransformOutput.S3OutputPath",
        "Model.PrimaryContainer.Image",
        "RegisterModel.ModelPackageArn",
        "Tuning.TrainingJobSummaries[0].TrainingJobName",
        "Tuning.BestTrainingJob.TunedHyperParameters.eta",
        "ours.Best.Parameters.x",
        "ours.ExperimentId",
    ],
)
def test_a_right_path_passes(path):
    assert problems(path) == []


@pytest.mark.parametrize(
    ("path", "words"),
    [
        ("p.ProcessingOutputConfig.Outputs['test']", "'test' among its Outputs: it has train"),
        ("bare.ProcessingOutputConfig.Outputs['test']", "it has none"),
        ("p.ProcessingOutputConfig.Outputs[1]", "declares only 1"),
        ("p.ProcessingOutputConfig.Outputs['train'].S3Output.S3URI", "did you mean S3Uri?"),
        ("Training.ModelArtifact", "did you mean ModelArtifacts?"),
        ("Training.FinalMetricDataList.Value", "is a list"),
        ("Training", "name one of"),
        ("Transform.ModelArtifacts", "a Transform step has no 'ModelArtifacts'"),
        ("Model.ModelName.Text", "is a single value"),
        ("RegisterModel.Arn", "has no 'Arn'"),
        ("Tuning.BestTrainingJob.Name", "BestTrainingJob has no 'Name'"),
        ("ours.BestTrainingJob", "it has ExperimentId, Best"),
        ("ours.Best.Parameters.y", "search space has no 'y'"),
    ],
)  # fmt: skip
def test_a_wrong_path_is_named(path, words):
    [problem] = problems(path)
    assert problem.startswith(f"step user: Steps.{path}: ") and words in problem


def test_the_table_agrees_with_botocore():
    model = botocore.session.get_session().get_service_model("sagemaker")
    assert {name for names in RESPONSES.values() for name in names} <= SHAPES.keys()
    for name, members in SHAPES.items():
        theirs = model.shape_for(name).members
        assert members.keys() == theirs.keys() or botocore.__version__ != BOTOCORE
        for member, ours in members.items():
            shape = theirs[member]
            if shape.type_name not in ("structure", "list", "map"):
                assert ours == "", member
            elif ours != "*":
                assert ours == (
                    f"{shape.member.name}[]" if shape.type_name == "list" else shape.name
                )
                assert ours.removesuffix("[]") in SHAPES
