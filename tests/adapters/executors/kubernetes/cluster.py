"""One test's namespace, in which the test plays the operators, the scheduler and the kubelet."""

import json
import re
import threading
import uuid
from pathlib import Path

from ruamel.yaml import YAML

from tests.adapters.executors.kubernetes import operators
from tests.adapters.executors.kubernetes.control_plane import PLURALS
from tests.adapters.executors.kubernetes.kubelet import Kubelet

MANUAL = Path(__file__).parents[4] / "docs/kubernetes.md"
RBAC = "rbac.authorization.k8s.io"


class Cluster:
    def __init__(self, plane, home):
        self.plane, self.namespace = plane, f"test-{uuid.uuid4().hex[:8]}"
        self.kubeconfig = home / "kubeconfig"
        plane.ask("POST", "api/v1/namespaces", {"metadata": {"name": self.namespace}})
        self._admit_worker()
        self.connect_through(plane.url)
        self.kubelet = Kubelet(self, home / "pods")
        #: The kinds that have an operator.
        self.kinds = ["Job"]
        #: Whether pods get a node, whether they run there, and whether operators give verdicts.
        self.schedules = self.runs = self.concludes = True
        #: Every workload that there has been, and the names of its pods, by uid.
        self.workloads, self._pods = {}, {}
        self._error, self._closing = None, threading.Event()
        self._thread = threading.Thread(target=self._play)
        self._thread.start()

    def close(self):
        self._closing.set()
        self._thread.join()
        self.kubelet.close()
        if self._error:
            raise self._error

    def connect_through(self, url):
        cluster = {"server": url, "certificate-authority": str(self.plane.certificate)}
        context = {"cluster": "test", "user": "worker", "namespace": self.namespace}
        config = {
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "worker", "user": {"token": self.plane.tokens["worker"]}}],
            "contexts": [{"name": "test", "context": context}],
            "current-context": "test",
        }
        self.kubeconfig.write_text(json.dumps(config))

    def ask(self, method, kind, name="", body=None, **query):
        path = f"{PLURALS[kind].format(self.namespace)}/{name}".rstrip("/")
        return self.plane.ask(method, path, body, **query)

    def all(self, *kinds):
        lists = (self.ask("GET", kind) or {"items": []} for kind in kinds or PLURALS)
        return [item for listed in lists for item in listed["items"]]

    def set_pod(self, pod, state=None, **status):
        if state:
            own = {"name": pod["spec"]["containers"][0]["name"], "image": "", "imageID": ""}
            status["containerStatuses"] = [
                own | {"ready": False, "restartCount": 0, "state": state}
            ]
        self.ask("PATCH", "Pod", f"{pod['metadata']['name']}/status", {"status": status})

    def set_conditions(self, kind, workload, conditions):
        path = f"{workload['metadata']['name']}/status"
        self.ask("PATCH", kind, path, {"status": {"conditions": conditions}})

    def _admit_worker(self):
        """With no more than the Role in the manual."""
        [text] = re.findall(r"(?s)```yaml\n(apiVersion: rbac.*?)```", MANUAL.read_text())
        role, path = YAML(typ="safe").load(text), f"apis/{RBAC}/v1/namespaces/{self.namespace}"
        self.plane.ask("POST", f"{path}/roles", role)
        binding = {
            "metadata": {"name": "worker"},
            "roleRef": {"apiGroup": RBAC, "kind": "Role", "name": role["metadata"]["name"]},
            "subjects": [{"apiGroup": RBAC, "kind": "User", "name": "worker"}],
        }
        self.plane.ask("POST", f"{path}/rolebindings", binding)

    def _play(self):
        try:
            while not self._closing.wait(0.04):
                pods = {pod["metadata"]["name"]: pod for pod in self.all("Pod")}
                for pod in pods.values() if self.runs else ():
                    self.kubelet.sync(pod)
                for kind in self.kinds:
                    for workload in self.all(kind):
                        self._reconcile(kind, workload, pods)
        except BaseException as error:
            self._error = error

    def _reconcile(self, kind, workload, pods):
        uid = workload["metadata"]["uid"]
        if uid not in self.workloads:
            made = operators.pods_of(kind, workload)
            self.workloads[uid], self._pods[uid] = workload, [p["metadata"]["name"] for p in made]
            for pod in made:
                pod["spec"] |= {"nodeName": self.namespace} if self.schedules else {}
                self.ask("POST", "Pod", body=pod, fieldValidation="Strict")
            # The garbage collector's part, if its owner went meanwhile.
            for name in (
                () if self.ask("GET", kind, workload["metadata"]["name"]) else self._pods[uid]
            ):
                self.ask("DELETE", "Pod", name)
        elif self.concludes and not workload.get("status", {}).get("conditions"):
            phases = [pods.get(name, {}).get("status", {}).get("phase") for name in self._pods[uid]]
            if conditions := operators.conditions_of(kind, phases):
                self.set_conditions(kind, workload, conditions)
