import os

import pytest

from jobledger.adapters.client import context
from jobledger.domain.site.description import Description
from tests.adapters.executors.background import Background
from tests.adapters.executors.kubernetes.cluster import Cluster
from tests.adapters.executors.kubernetes.control_plane import ControlPlane, program
from tests.adapters.executors.kubernetes.relay import Relay


@pytest.fixture(scope="session")
def plane(tmp_path_factory):
    """Modules that use it are in the xdist group `kubernetes`, so that there is one."""
    if missing := [name for name in ("etcd", "kube-apiserver") if not program(name)]:
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop(f"there is no {' or '.join(missing)}: `make kubernetes` installs them")
    running = ControlPlane(tmp_path_factory.mktemp("kubernetes"))
    try:
        running.start()
        yield running
    finally:
        running.stop()


@pytest.fixture(scope="session")
def definitions(plane, shared):
    for file in sorted((shared / "backends/kubeflow-crds").glob("*.yaml.gz")):
        plane.define_from(file)


@pytest.fixture
def cluster(plane, tmp_path, monkeypatch):
    made = Cluster(plane, tmp_path)
    monkeypatch.setenv("KUBECONFIG", str(made.kubeconfig))
    for name in ("NO_PROXY", "no_proxy"):
        monkeypatch.setenv(name, "127.0.0.1")
    yield made
    made.close()


@pytest.fixture
def kubeflow(cluster, definitions):
    cluster.kinds = ["TFJob", "PyTorchJob", "TrainJob"]
    return cluster


@pytest.fixture
def relay(plane, cluster):
    made = Relay(plane)
    cluster.connect_through(made.url)
    yield made
    made.close()


@pytest.fixture
def site(ledger, cluster):
    """Adds the site `k8s` with these options, and runs its worker until the test ends."""
    ledger.set_policy(infrastructure_retries=0)
    workers = Background(ledger)

    def add(works=True, **options):
        options = {"image": "debian:12", "grace": "1s"} | options
        described = Description("kubernetes", options, cpus=64, memory=1 << 40, gpus=16)
        ledger.port.add_sites({"k8s": described}, context.identity()[0], True)
        return workers.start("k8s") if works else None

    yield add
    workers.stop()
