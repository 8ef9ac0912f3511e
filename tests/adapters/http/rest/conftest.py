"""A plain HTTP client, which holds every answer to what the OpenAPI document says of it."""

import io
import re
import socket
import tarfile

import jsonschema
import pytest
import requests

from jobledger.engine.messages import SiteChange


class Api:
    def __init__(self, url, token, document):
        self.url, self.document, self.token = url, document, token
        self.session = requests.Session()
        self.session.trust_env = False
        self.session.mount("http://", requests.adapters.HTTPAdapter(pool_maxsize=200))
        self.session.headers.update({"Authorization": f"Bearer {token}"} if token else {})

    def send(self, line, body=None, **options):
        method, path = line.split(" ", 1)
        options |= {"data" if isinstance(body, bytes) else "json": body}
        return self.session.request(method, self.url + path, timeout=60, **options)

    def __call__(self, line, body=None, status=None, **options):
        """The answer's JSON or bytes. Without `status`, it must be a success."""
        answer = self.send(line, body, **options)
        assert answer.status_code == status if status else answer.ok, (line, answer.text)
        return self.checked(line, answer)

    def refusal(self, line, body=None, status=400, **options):
        return self(line, body, status, **options)["detail"]

    def all(self, line, **params):
        page = self(line, params=params)
        while True:
            yield from page["items"]
            if page["next"] is None:
                return
            page = self(line, params=params | {"after": page["next"]})

    def checked(self, line, answer):
        method, path = line.partition("?")[0].split(" ", 1)
        described = next(
            each[method.lower()]
            for template, each in self.document["paths"].items()
            if method.lower() in each and re.fullmatch(_pattern(template), path)
        )["responses"][str(answer.status_code)]
        if "$ref" in described:
            described = self.document["components"]["responses"][described["$ref"].split("/")[-1]]
        media_type = answer.headers["content-type"].partition(";")[0]
        schema = described["content"][media_type]["schema"]
        if not media_type.endswith(("/json", "+json")):
            return answer.content
        whole = schema | {"components": self.document["components"]}
        jsonschema.Draft202012Validator(whole).validate(answer.json())
        return answer.json()


def _pattern(template):
    return re.sub(r"\{\w+\}", "[^/]+", template.replace("outputs/{name}", "outputs/.+"))


@pytest.fixture
def client(ledger, served):
    """Gives an `Api` with a new token, or with none."""
    ledger.port.set_site(SiteChange("local", allow=("ann", "bob", "eve")))
    made = [Api(served.url, None, None)]
    document = made[0].send("GET /v1/openapi.json").json()

    def with_token(name=None, role="submitter", **fields):
        token = name and ledger.create_token(name, role, **fields).token
        made.append(Api(served.url, token, document))
        return made[-1]

    yield with_token
    for each in made:
        each.session.close()


@pytest.fixture
def ann(client):
    return client("ann")


@pytest.fixture
def eve(client):
    return client("eve", "operator")


def tar_of(*members, mode="w"):
    """Each member is a name, or a name and the fields of its header."""
    with tarfile.open(fileobj=(data := io.BytesIO()), mode=mode) as tar:
        for name, fields in ((each, {}) if isinstance(each, str) else each for each in members):
            info = tarfile.TarInfo(name)
            for key, value in fields.items():
                setattr(info, key, value)
            info.size = 5 * info.isfile()
            tar.addfile(info, io.BytesIO(b"input"))
    return data.getvalue()


SPACE = {"x": {"_type": "uniform", "_value": [0, 1]}}


@pytest.fixture
def nowhere():
    """A URL on a loopback port that the test holds, and where nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}/"
