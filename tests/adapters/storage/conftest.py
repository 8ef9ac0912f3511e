import os
import socket
import uuid
from contextlib import ExitStack

import pytest

from tests.adapters.storage import servers
from tests.conftest import tool


@pytest.fixture(autouse=True)
def _only_loopback(monkeypatch, tmp_path):
    """No proxy, no account of the user's, and no metadata service."""
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.startswith("AWS_"):
            monkeypatch.delenv(name)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "PEGASUS_CREDENTIALS", "NETRC"):
        monkeypatch.setenv(name, str(tmp_path / name))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")


@pytest.fixture
def file(tmp_path):
    (root := tmp_path / "shelf").mkdir()
    return servers.Shelf(f"file://{root}", root)


@pytest.fixture
def web(tmp_path):
    """Starts a web server with a given handler."""
    with ExitStack() as stack:
        yield lambda handler: stack.enter_context(
            servers.web_server(tmp_path / handler.__name__, handler)
        )


@pytest.fixture
def http(web):
    return web(servers.Writable)


@pytest.fixture(scope="session")
def moto():
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    server.stop()


@pytest.fixture
def s3(moto, monkeypatch):
    import boto3

    monkeypatch.setenv("AWS_ENDPOINT_URL", moto)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "dummy-id")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "dummy-secret")
    return servers.BucketShelf(boto3.Session().client("s3", "us-east-1"), uuid.uuid4().hex)


@pytest.fixture
def sftp(tmp_path, monkeypatch):
    tool("ssh")
    (root := tmp_path / "ssh/depot").mkdir(parents=True)
    monkeypatch.setenv("JOBLEDGER_SSH_COMMAND", f"ssh -F {root.parent}/config")
    with servers.sftp_server(root.parent) as port:
        shelf = servers.Shelf(f"sftp://Depot{root}", root)
        shelf.port = port
        yield shelf


@pytest.fixture(params=["file", "http", "s3", "sftp"])
def shelf(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def silent():
    """The address of a server that takes connections, and then neither reads nor answers."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield f"127.0.0.1:{listener.getsockname()[1]}"


@pytest.fixture
def closed():
    """An address that is ours, and refuses connections."""
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{bound.getsockname()[1]}"
