"""A real etcd and kube-apiserver, on loopback only."""

import gzip
import json
import os
import secrets
import shutil
import socket
import ssl
import subprocess
import sys
import time

import httpx2
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

PLURALS = {
    "Job": "apis/batch/v1/namespaces/{}/jobs",
    "TFJob": "apis/kubeflow.org/v1/namespaces/{}/tfjobs",
    "PyTorchJob": "apis/kubeflow.org/v1/namespaces/{}/pytorchjobs",
    "TrainJob": "apis/trainer.kubeflow.org/v1alpha1/namespaces/{}/trainjobs",
    "Pod": "api/v1/namespaces/{}/pods",
    "Secret": "api/v1/namespaces/{}/secrets",
    "SecretProviderClass": "apis/secrets-store.csi.x-k8s.io/v1/namespaces/{}/secretproviderclasses",
}
DEFINITIONS = "apis/apiextensions.k8s.io/v1/customresourcedefinitions"


def program(name):
    return shutil.which(name, path=f"{sys.prefix}/kubernetes/bin{os.pathsep}{os.environ['PATH']}")


def free_ports(count):
    held = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [each.getsockname()[1] for each in held]
    for each in held:
        each.close()
    return ports


class ControlPlane:
    def __init__(self, home):
        self._home, self._processes = home, []
        self.tokens = {user: secrets.token_hex() for user in ("admin", "worker")}
        self.certificate, self.key = home / "apiserver.crt", home / "apiserver.key"

    def start(self):
        home, (client, peer, port) = self._home, free_ports(3)
        etcd, peer = f"http://127.0.0.1:{client}", f"http://127.0.0.1:{peer}"
        self._etcd, self.url = etcd, f"https://127.0.0.1:{port}"
        (home / "tokens").write_text(
            "{admin},admin,1,system:masters\n{worker},worker,2\n".format(**self.tokens)
        )
        (signing := home / "signing.key").write_bytes(
            ec.generate_private_key(ec.SECP256R1()).private_bytes(
                serialization.Encoding.PEM,
                serialization.PrivateFormat.TraditionalOpenSSL,
                serialization.NoEncryption(),
            )
        )
        self._run(
            "etcd", f"--data-dir={home}/etcd", f"--listen-client-urls={etcd}",
            f"--advertise-client-urls={etcd}", f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}", f"--initial-cluster=default={peer}",
        )  # fmt: skip
        self._run(
            "kube-apiserver", f"--etcd-servers={etcd}", f"--cert-dir={home}",
            "--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", f"--secure-port={port}",
            "--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.0.0.0/24",
            f"--token-auth-file={home}/tokens", "--authorization-mode=RBAC",
            f"--service-account-key-file={signing}", "--service-account-issuer=test",
            f"--service-account-signing-key-file={signing}",
            "--disable-admission-plugins=ServiceAccount,Priority",
            "--kubelet-preferred-address-types=InternalIP",
            "--watch-cache-sizes=pods#0", "--feature-gates=PodLogsQuerySplitStreams=true",
        )  # fmt: skip
        self._until(self._is_ready)

    def stop(self):
        for process in reversed(self._processes):
            process.kill()
            process.wait()

    def client(self, user=None):
        headers = {"Authorization": f"Bearer {self.tokens[user]}"} if user else {}
        verify = ssl.create_default_context(cafile=self.certificate)
        return httpx2.Client(
            base_url=self.url, headers=headers, verify=verify, trust_env=False, timeout=60
        )

    def ask(self, method, path, body=None, **query):
        kind = "merge-patch+json" if method == "PATCH" else "json"
        answer = self._admin.request(
            method, path, params=query, content=body and json.dumps(body),
            headers={"Content-Type": f"application/{kind}"},
        )  # fmt: skip
        assert answer.is_success or answer.status_code == 404, answer.text
        return answer.json() if answer.is_success else None

    def compact(self):
        """Forget all history, so that a watch of pods, which have no cache, cannot resume."""
        revision = self.ask("GET", "api/v1/pods", limit=1)["metadata"]["resourceVersion"]
        body = {"revision": revision, "physical": True}
        httpx2.post(f"{self._etcd}/v3/kv/compaction", json=body, trust_env=False).raise_for_status()

    def define_from(self, file):
        headers = {"Content-Type": "application/yaml"}
        text = gzip.decompress(file.read_bytes())
        answer = self._admin.post(DEFINITIONS, content=text, headers=headers).raise_for_status()
        self._await_definition(answer.json()["spec"])

    def define_loosely(self, kind, plural, group, version):
        """For a kind whose upstream definition is not at hand: anything is accepted."""
        schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
        served = {"name": version, "served": True, "storage": True}
        spec = {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [served | {"schema": {"openAPIV3Schema": schema}}],
        }
        metadata = {
            "name": f"{plural}.{group}",
            "annotations": {"api-approved.kubernetes.io": "unapproved"},
        }
        self.ask("POST", DEFINITIONS, {"metadata": metadata, "spec": spec})
        self._await_definition(spec)

    def _await_definition(self, spec):
        path = f"apis/{spec['group']}/{spec['versions'][0]['name']}"
        plural = spec["names"]["plural"]
        self._until(
            lambda: plural in str(self.ask("GET", path)) and self.ask("GET", f"{path}/{plural}")
        )

    def _run(self, name, *arguments):
        with open(self._home / f"{name}.log", "w") as log:
            argv = [program(name), *arguments]
            self._processes.append(subprocess.Popen(argv, stdout=log, stderr=log))

    def _is_ready(self):
        try:
            self._admin = self.client("admin")
            return self._admin.get("readyz").is_success
        except (OSError, httpx2.HTTPError):
            return False

    def _until(self, condition):
        deadline = time.monotonic() + 120
        while not condition():
            is_well = time.monotonic() < deadline and all(p.poll() is None for p in self._processes)
            assert is_well, (self._home / "kube-apiserver.log").read_text()[-2000:]
            time.sleep(0.2)
