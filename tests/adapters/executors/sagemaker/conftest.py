"""moto on loopback, dummy credentials, and nothing of the user's own AWS settings."""

import os

import boto3
import botocore.session
import pytest
from botocore.loaders import create_loader
from msgspec.structs import replace

from jobledger.domain.site.description import UNDESCRIBED
from tests.adapters.executors import contract
from tests.adapters.executors.sagemaker.account import GROUP, KINDS, Account
from tests.adapters.executors.sagemaker.stubs import Routed, Stubs

OPTIONS = {
    "region": "us-east-1",
    "role": "arn:aws:iam::123456789012:role/jobs",
    "image": "python:3.12",
    "poll": "0.1s",
}
#: It keeps the service models, which are slow to read.
LOADER = create_loader()


class Session(boto3.Session):
    stubs = None

    def __init__(self, region_name):
        core = botocore.session.get_session()
        core.register_component("data_loader", LOADER)
        super().__init__(botocore_session=core, region_name=region_name)

    def client(self, name, **options):
        real = super().client(name, **options)
        assert real.meta.endpoint_url.startswith("http://127.0.0.1:")
        return Routed(real, self.stubs) if self.stubs and name == "sagemaker" else real


@pytest.fixture(scope="session")
def endpoint():
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    server.stop()


@pytest.fixture
def sign_in(tmp_path):
    """Writes the file of credentials."""

    def write(key):
        lines = f"[default]\naws_access_key_id={key}\naws_secret_access_key=dummy\n"
        (tmp_path / "credentials").write_text(lines)

    return write


@pytest.fixture
def session(endpoint, sign_in, tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    sign_in("dummy")
    for name, value in {
        "EC2_METADATA_DISABLED": "true",
        "CONFIG_FILE": os.devnull,
        "SHARED_CREDENTIALS_FILE": str(tmp_path / "credentials"),
        "ENDPOINT_URL": endpoint,
    }.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("BOTO_CONFIG", os.devnull)
    return Session(OPTIONS["region"])


@pytest.fixture
def aws(session, endpoint, tmp_path, monkeypatch):
    account = Account(session, str(tmp_path), monkeypatch)
    if not account.logs.describe_log_groups(logGroupNamePrefix="/aws/sagemaker")["logGroups"]:
        for kind in KINDS:
            account.logs.create_log_group(logGroupName=GROUP.format(kind))
    account.options = OPTIONS | {"endpoint": endpoint}
    described = replace(UNDESCRIBED, executor="sagemaker", options=account.options)
    monkeypatch.setattr(contract, "SITE", replace(contract.SITE, description=described))
    yield account
    account.close()
    assert not account.faults


@pytest.fixture(autouse=True)
def stubs(session, aws, monkeypatch):
    made = Stubs(session, aws)
    monkeypatch.setattr(boto3, "Session", type("Stubbed", (Session,), {"stubs": made}))
    yield made
    assert not made.pending()


@pytest.fixture
def site(aws, ledger):
    ledger.add_site("aws", executor="sagemaker", cpus=8, memory="32gb", options=aws.options)
