import os

import boto3
import pytest
from msgspec.structs import replace

from jobledger.domain.site.description import UNDESCRIBED
from tests.adapters.executors import contract
from tests.adapters.executors.sagemaker.stand_in import GROUP, StandIn

OPTIONS = {
    "region": "us-east-1",
    "role": "arn:aws:iam::123456789012:role/jobs",
    "image": "python:3.12",
    "poll": "0.1s",
}


@pytest.fixture(scope="session")
def endpoint():
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    server.stop()


@pytest.fixture(autouse=True)
def aws(endpoint, tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in {
        "ACCESS_KEY_ID": "dummy-id",
        "SECRET_ACCESS_KEY": "dummy-secret",
        "EC2_METADATA_DISABLED": "true",
        "CONFIG_FILE": os.devnull,
        "SHARED_CREDENTIALS_FILE": os.devnull,
        "ENDPOINT_URL": endpoint,
    }.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    session = boto3.Session(region_name="us-east-1")
    logs, s3 = session.client("logs"), session.client("s3")
    if not logs.describe_log_groups(logGroupNamePrefix="/aws/sagemaker")["logGroups"]:
        for kind in ("Processing", "Training", "Transform"):
            logs.create_log_group(logGroupName=GROUP.format(kind))
    stand_in = StandIn(logs, s3, str(tmp_path))
    stand_in.attach(session.events)
    stand_in.options = OPTIONS | {"endpoint": endpoint}
    monkeypatch.setattr(boto3, "Session", lambda region_name: session)
    described = replace(UNDESCRIBED, executor="sagemaker", options=stand_in.options)
    monkeypatch.setattr(contract, "SITE", replace(contract.SITE, description=described))
    yield stand_in
    stand_in.close()
