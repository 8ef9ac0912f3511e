"""Reading SageMaker's form, and writing it."""

import json
import subprocess

import botocore.session
import pytest
from botocore.validate import validate_parameters

from jobledger.adapters.formats.pipelines.exporting import to_sagemaker
from jobledger.adapters.formats.pipelines.sagemaker import period
from jobledger.adapters.formats.reading import read_pipeline
from jobledger.domain.errors import BadInput
from jobledger.domain.pipeline import references
from jobledger.domain.pipeline.definition import Branch, Retry
from jobledger.domain.pipeline.graph import Graph

SPACE = {"x": {"_type": "choice", "_value": [1]}}
ROLE = "arn:aws:iam::111122223333:role/example"


def condition(name, yes, no):
    test = {"Type": "Equals", "LeftValue": 1, "RightValue": 1}
    arguments = {"Conditions": [test], "IfSteps": yes, "ElseSteps": no}
    return {"Name": name, "Type": "Condition", "Arguments": arguments}


def document(*steps):
    return {"Version": "2020-12-01", "Parameters": [], "Steps": list(steps)}


def test_nested_branches_and_unknown_steps_survive_a_round_trip(read):
    policy = {"ExceptionType": ["Step.THROTTLING"], "IntervalSeconds": 3, "BackoffRate": 1.5}
    call = {"Name": "call", "Type": "Lambda", "Arguments": {}, "FunctionArn": "f"}
    call |= {"RetryPolicies": [policy | {"ExpireAfterMin": 2}]}
    given = document(condition("outer", [condition("inner", [], [call])], []))
    found = read(given)
    assert [s.branch for s in found.steps] == [None, Branch("outer", True), Branch("inner", False)]
    assert found.steps[2].retries == (Retry(("Step.THROTTLING",), 3, 1.5, None, 120),)
    assert "of the type Lambda" in Graph(found).obstacles[0]
    assert to_sagemaker(found) == given


@pytest.mark.parametrize(
    ("text", "hours"),
    [
        ("P30D", 720), ("p30d", 720), ("10d", 240), ("T12H", 12), ("PT90M", 1.5), ("30m", 0.5),
        ("P1M", 720), ("P1DT1H", 25), ("1d12h", 36), ("P1W", 168),
    ],
)  # fmt: skip
def test_an_expiry_need_not_be_in_iso_form(text, hours):
    assert period(text) == hours * 3600


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        (
            {"CacheConfig": {"Enabled": True, "ExpireAfter": "soon"}},
            ":11: .*'soon' is not a period",
        ),
        ({"DependsOn": "b"}, ":9: Steps.0.DependsOn: expected"),
        ({"RetryPolicies": [{"ExceptionType": ["x"]}]}, ":9: .*no ExceptionType 'x'"),
        ({"PropertyFiles": [{"PropertyFileName": "r"}]}, ":10: .*OutputName"),
        ({"DependsOn": ["b"]}, ":6: step a: it waits for 'b'"),
    ],
)
def test_a_mistake_is_named_with_its_line(read, fields, words):
    with pytest.raises(BadInput, match=words):
        read(document({"Name": "a", "Type": "Training", "Arguments": {}} | fields))


def test_real_definitions_are_exported_as_they_were_but_for_the_spelling_of_expiries(shared):
    def load(text):
        return json.loads(
            text,
            object_hook=lambda it: {
                k: period(v) if k == "ExpireAfter" else v for k, v in it.items()
            },
        )

    folder = shared / "corpus/sagemaker"
    expected = json.loads((folder / "expected.json").read_text())
    paths = [folder / name for name, want in expected.items() if want["status"] == "ok"]
    assert len(paths) > 5
    for path in paths:
        exported = to_sagemaker(read_pipeline(path).pipeline)
        assert load(json.dumps(exported)) == load(path.read_text()), path.name


def test_a_plain_step_with_an_image_becomes_a_valid_processing_step(read, workdir):
    native = read("""
        parameters: {n: 3}
        steps:
          fit:
            image: trainer
            command: echo ${{ parameters.n }} > 'my report'
            cpus: 6
            walltime: 1h
            retry: 2
            cache: 90m
            property_files: {r: my report}
          good:
            if: steps.fit.files.r.loss < 1
            else: {stop: {fail: poor}}
    """)
    exported = to_sagemaker(native, ROLE, output="s3://bucket/runs/")
    assert to_sagemaker(read(exported)) == exported

    class Scope:
        def get(self, reference):
            return 3

    step = exported["Steps"][0]
    request = references.resolve(step["Arguments"], Scope(), {})
    model = botocore.session.get_session().get_service_model("sagemaker")
    shape = model.operation_model("CreateProcessingJob").input_shape
    validate_parameters(request | {"ProcessingJobName": "fit"}, shape)
    assert request["ProcessingResources"]["ClusterConfig"]["InstanceType"] == "ml.m5.2xlarge"
    assert step["CacheConfig"] == {"Enabled": True, "ExpireAfter": "PT90M"}
    [output] = request["ProcessingOutputConfig"]["Outputs"]
    words = request["AppSpecification"]["ContainerEntrypoint"]
    here = [word.replace(output["S3Output"]["LocalPath"], str(workdir)) for word in words]
    subprocess.run(here, env=request["Environment"], check=True)
    assert (workdir / step["PropertyFiles"][0]["FilePath"]).read_text() == "3\n"


@pytest.mark.parametrize(
    ("step", "words"),
    [
        ({"command": "x"}, "it has no image"),
        ({"image": "i"}, "give --role"),
        ({"image": "i", "secrets": ["K"], "reads": ["f"]}, "nothing for its reads, chdir, secrets"),
        ({"fail": "${{ steps.a.job_id }}"}, "has no Steps.a.JobId"),
        ({"register": {"group": "g", "model": "m.bin"}}, "is not in S3"),
        ({"tune": {"search_space": SPACE, "trial": {"image": "i"}}}, "an experiment has no such"),
    ],
)
def test_what_cannot_be_exported_is_refused_by_name(read, step, words):
    found = read({"steps": {"a": {"type": "Training", "arguments": {}}, "b": step}})
    with pytest.raises(BadInput, match=f"^step b cannot be exported: .*{words}"):
        to_sagemaker(found)
