"""A Kubernetes site's options. `docs/kubernetes.md` says what each means."""

import re
from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from jobledger.adapters.executors.options import Parser, matching, parse
from jobledger.domain.errors import BadInput
from jobledger.domain.job import volumes
from jobledger.domain.job.spec import Volume
from jobledger.domain.quantities import parse_duration

#: Where a job's files are, in its containers.
WORK = "/jobledger/work"
SECRET_PREFIX = "secret."

_REFERENCE = re.compile(rf"[a-z0-9.-]+/[\w.-]+|{volumes.VAULT_PREFIX}[\w-]+/[\w-]+", re.ASCII)


class Settings(Struct, frozen=True):
    context: str | None = None
    namespace: str | None = None

    image: str | None = None
    unpack_image: str | None = None
    pull_secret: str | None = None
    service_account: str | None = None
    priority_class: str | None = None
    node_selector: dict[str, str] = {}
    labels: dict[str, str] = {}
    gpu_resource: str = "nvidia.com/gpu"
    #: A ClusterTrainingRuntime, which makes PyTorch jobs TrainJobs.
    runtime: str | None = None
    logs: str = "auto"

    #: Seconds.
    grace: float = 10
    pull_timeout: float = 120
    start_timeout: float | None = None

    storage: Volume | None = None
    #: Where the worker sees that storage.
    storage_path: str | None = None
    vault_tenant: str | None = None
    vault_client: str | None = None
    #: By variable: `SECRET/KEY`, or `vault:VAULT/SECRET`.
    secrets: dict[str, str] = {}


def read(options: Mapping[str, str]) -> Settings:
    """Raises `BadInput`, naming the option."""
    known = {*Settings.__struct_fields__, "storage_secret"} - {"secrets"}
    found: dict[str, Any] = {"secrets": {}}
    for given, text in options.items():
        if given.lower().startswith(SECRET_PREFIX):
            name = given.lower().replace("-", "_")
            reference = parse(given, text, [name], {name: _reference}, "Kubernetes")[1]
            found["secrets"][given[len(SECRET_PREFIX) :]] = reference
        else:
            found.update([parse(given, text, known, _PARSERS, "Kubernetes")])
    secret = found.pop("storage_secret", None)
    if ("storage" in found) != ("storage_path" in found):
        raise BadInput(
            "the site's options storage and storage_path go together: the first is what pods "
            "mount, and the second is where the worker sees it"
        )
    if "storage" in found:
        found["storage"] = _storage(found["storage"], secret)
    return Settings(**found)


def _reference(text: str) -> str:
    if not _REFERENCE.fullmatch(text):
        raise BadInput("say where the value is, as SECRET/KEY or vault:VAULT/SECRET")
    return text


def _storage(text: str, secret: str | None) -> Volume:
    kind, _, source = text.partition(":")
    if kind not in ("nfs", "azure", "pvc"):
        raise BadInput(
            "write the site's option storage as nfs:SERVER:/PATH, azure:ACCOUNT/SHARE or pvc:CLAIM"
        )
    volume = Volume(kind, source, WORK, secret=secret)  # type: ignore[arg-type]
    for problem in volumes.problems(volume):
        raise BadInput(f"the site's options storage and storage_secret: {problem}")
    return volume


def _pairs(text: str) -> dict[str, str]:
    pairs = [pair.strip().partition("=") for pair in text.split(",")]
    if not all(key and equals for key, equals, _ in pairs):
        raise BadInput(f"write {text!r} as KEY=VALUE,KEY=VALUE")
    return {key: value for key, _, value in pairs}


_PARSERS: dict[str, Parser] = {
    "namespace": matching(r"[a-z0-9-]{1,63}", "use lower-case letters, digits and -"),
    "logs": matching("auto|merged", "write auto or merged"),
    "storage_path": matching("/.*", "give an absolute path"),
    "node_selector": _pairs,
    "labels": _pairs,
    "grace": parse_duration,
    "pull_timeout": parse_duration,
    "start_timeout": parse_duration,
}
