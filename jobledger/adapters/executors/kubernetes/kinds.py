"""The kinds of object that Jobledger makes or reads."""

from typing import Any, NamedTuple

#: An object as the API has it. Plain data, since the cluster chooses the version.
Object = dict[str, Any]


class Kind(NamedTuple):
    name: str
    group: str
    plural: str
    #: None until discovery finds which version the cluster serves.
    version: str | None = None

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}".lstrip("/")


POD = Kind("Pod", "", "pods", "v1")
EVENT = Kind("Event", "", "events", "v1")
SECRET = Kind("Secret", "", "secrets", "v1")
JOB = Kind("Job", "batch", "jobs", "v1")
TF_JOB = Kind("TFJob", "kubeflow.org", "tfjobs")
PYTORCH_JOB = Kind("PyTorchJob", "kubeflow.org", "pytorchjobs")
TRAIN_JOB = Kind("TrainJob", "trainer.kubeflow.org", "trainjobs")
PROVIDER_CLASS = Kind("SecretProviderClass", "secrets-store.csi.x-k8s.io", "secretproviderclasses")

#: Owners come before what they would make again.
ALL = (JOB, TF_JOB, PYTORCH_JOB, TRAIN_JOB, POD, SECRET, PROVIDER_CLASS)
