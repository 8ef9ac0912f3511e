"""Requests for a bench's steps."""

from msgspec import Raw, json

from jobledger.domain.job.work import Work

SOURCE = {"S3DataSource": {"S3DataType": "S3Prefix", "S3Uri": "s3://cache/in"}}
TRANSFORM = {
    "ModelName": "model",
    "TransformInput": {"DataSource": SOURCE},
    "TransformOutput": {"S3OutputPath": "s3://cache/out"},
    "TransformResources": {"InstanceType": "ml.m5.large", "InstanceCount": 1},
}


def training(instance="ml.m5.large", **more):
    return {
        "AlgorithmSpecification": {"TrainingImage": "old", "TrainingInputMode": "File"},
        "InputDataConfig": [{"ChannelName": "train", "DataSource": SOURCE}],
        "OutputDataConfig": {"S3OutputPath": "s3://cache/out"},
        "ResourceConfig": {"InstanceType": instance, "InstanceCount": "1", "VolumeSizeInGB": 5},
        "HyperParameters": {"depth": 3},
    } | more


def work(type, request, **fields):
    return Work(type, Raw(json.encode(request)), **fields)


def train(bench, job="1", instance="ml.m5.large", **fields):
    bench.start("", job, work=work("Training", training(instance), **fields))
