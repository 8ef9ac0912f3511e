"""Prints pipeline.json. It needs version 2 of the SageMaker SDK, and calls no AWS service."""

import json

import boto3
from sagemaker.estimator import Estimator
from sagemaker.model import Model
from sagemaker.processing import ProcessingInput, ProcessingOutput, ScriptProcessor
from sagemaker.transformer import Transformer
from sagemaker.workflow.condition_step import ConditionStep
from sagemaker.workflow.conditions import ConditionGreaterThanOrEqualTo
from sagemaker.workflow.fail_step import FailStep
from sagemaker.workflow.functions import Join, JsonGet
from sagemaker.workflow.model_step import ModelStep
from sagemaker.workflow.parameters import ParameterFloat
from sagemaker.workflow.pipeline import Pipeline
from sagemaker.workflow.pipeline_context import PipelineSession
from sagemaker.workflow.properties import PropertyFile
from sagemaker.workflow.steps import ProcessingStep, TrainingStep, TransformStep

CODE, OUT, WORK = "s3://wine/code", "s3://wine/out", "/opt/ml/processing"
IMAGE = "683313688378.dkr.ecr.us-east-1.amazonaws.com/sagemaker-scikit-learn:1.2-1-cpu-py3"

session = PipelineSession(boto3.Session(region_name="us-east-1"), default_bucket="wine")
session.default_bucket = lambda: "wine"  # Or the SDK would ask S3 whether it exists.
given = {"role": "arn:aws:iam::123456789012:role/wine", "sagemaker_session": session}
machine = {"instance_type": "ml.m5.large", "instance_count": 1}
least = ParameterFloat("LeastAccuracy", 0.8)


def processing(name, inputs, outputs, **more):
    processor = ScriptProcessor(image_uri=IMAGE, command=["python3"], **machine, **given)
    arguments = processor.run(
        f"{CODE}/{name.lower()}.py",
        [ProcessingInput(uri, f"{WORK}/{each}", each) for each, uri in inputs.items()],
        [ProcessingOutput(f"{WORK}/{each}", f"{OUT}/{each}", each) for each in outputs],
    )
    return ProcessingStep(name, step_args=arguments, **more)


process = processing("Process", {}, ["train", "test", "batch"])
data = process.properties.ProcessingOutputConfig.Outputs

estimator = Estimator(
    IMAGE,
    output_path=f"{OUT}/models",
    container_entry_point=["python3", "/opt/ml/input/data/code/train.py"],
    disable_profiler=True,
    debugger_hook_config=False,
    **machine,
    **given,
)
channels = {"train": data["train"].S3Output.S3Uri, "code": CODE}
train = TrainingStep("Train", step_args=estimator.fit(channels))
artifacts = train.properties.ModelArtifacts.S3ModelArtifacts

report = PropertyFile("Report", "report", "report.json")
inputs = {"model": artifacts, "test": data["test"].S3Output.S3Uri}
evaluate = processing("Evaluate", inputs, ["report"], property_files=[report])
accuracy = JsonGet(step_name="Evaluate", property_file=report, json_path="accuracy")

script = {"SAGEMAKER_PROGRAM": "serve.py", "SAGEMAKER_SUBMIT_DIRECTORY": "/opt/ml/model/code"}
model = Model(IMAGE, artifacts, env=script, **given)
create = ModelStep("Wine", model.create("ml.m5.large"))
package = model.register(["text/csv"], ["text/csv"], model_package_group_name="wine")
transformer = Transformer(
    create.properties.ModelName,
    output_path=f"{OUT}/answers",
    accept="text/csv",
    sagemaker_session=session,
    **machine,
)
answers = transformer.transform(data["batch"].S3Output.S3Uri, content_type="text/csv")
use = TransformStep("Transform", step_args=answers)
check = ConditionStep(
    "GoodEnough",
    conditions=[ConditionGreaterThanOrEqualTo(accuracy, least)],
    if_steps=[ModelStep("Keep", package), create, use],
    else_steps=[FailStep("TooPoor", Join(" ", ["the accuracy is below", least]))],
)
steps = [process, train, evaluate, check]
pipeline = Pipeline("wine", [least], steps=steps, sagemaker_session=session)
print(json.dumps(json.loads(pipeline.definition()), indent=2))
