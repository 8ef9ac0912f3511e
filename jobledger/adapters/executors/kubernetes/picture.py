"""What is known of one attempt's objects on the cluster."""

from dataclasses import dataclass, field

from jobledger.adapters.executors.kubernetes import naming
from jobledger.adapters.executors.kubernetes.kinds import Object

_INDEX_SUFFIXES = ("replica-index", "job-completion-index")


def conditions(item: Object) -> dict[str, Object]:
    """Those that hold, by type. Their order says nothing."""
    listed = (item.get("status") or {}).get("conditions") or ()
    return {each["type"]: each for each in listed if each.get("status") == "True"}


@dataclass
class Pod:
    item: Object
    #: The name of the container that runs the job's command.
    container: str
    is_gone: bool = False

    @property
    def name(self) -> str:
        return str(self.item["metadata"]["name"])

    @property
    def node(self) -> str | None:
        node: str | None = self.item["spec"].get("nodeName")
        return node

    @property
    def status(self) -> Object:
        return self.item.get("status") or {}

    @property
    def replica(self) -> str:
        """Such as `worker-0`."""
        metadata = self.item["metadata"]
        marks = (metadata.get("annotations") or {}) | metadata["labels"]
        index = next((v for key, v in marks.items() if key.endswith(_INDEX_SUFFIXES)), 0)
        return f"{metadata['labels'].get(naming.ROLE)}-{index}"

    @property
    def containers(self) -> list[Object]:
        """The status of each, with the job's own first."""
        found = [self.status.get(f"{kind}ontainerStatuses") or () for kind in ("c", "initC")]
        return sorted([*found[0], *found[1]], key=lambda each: each["name"] != self.container)

    @property
    def run(self) -> Object | None:
        """The first run of the job's container, once there is one."""
        for each in self.containers:
            if each["name"] == self.container:
                run = exit_of(each) or (each.get("state") or {}).get("running")
                # The kubelet also gives an end to a container that it never started.
                return run if run and run.get("startedAt") else None
        return None

    @property
    def is_deleted(self) -> bool:
        return self.is_gone or "deletionTimestamp" in self.item["metadata"]

    @property
    def has_ended(self) -> bool:
        return self.status.get("phase") in ("Succeeded", "Failed")

    @property
    def ended_by_itself(self) -> bool:
        return self.has_ended and "deletionTimestamp" not in self.item["metadata"]


def exit_of(container: Object) -> Object | None:
    """How it ended; the time before, if the kubelet has started it again."""
    states = (container.get(key) or {} for key in ("lastState", "state"))
    return next((state["terminated"] for state in states if state.get("terminated")), None)


@dataclass
class Picture:
    #: The replica whose output is the job's, and the name of every replica's own container.
    chief_replica: str
    container: str
    #: Replicas come and go, and only the operator can say that the job has failed.
    is_elastic: bool = False
    #: The Job, TFJob, PyTorchJob or TrainJob.
    workload: Object | None = None
    is_gone: bool = False
    #: By uid, in the order in which they were first seen.
    pods: dict[str, Pod] = field(default_factory=dict)
    #: The latest warning, by whether it is of a pod or of what should make them.
    complaints: dict[bool, str] = field(default_factory=dict)

    @property
    def chief(self) -> Pod | None:
        return next((pod for pod in self.pods.values() if pod.replica == self.chief_replica), None)

    @property
    def is_plain(self) -> bool:
        return self.container == naming.PLAIN

    @property
    def is_placed(self) -> bool:
        """A pod that has a node may be running before its status says so."""
        return any(pod.node for pod in self.pods.values())

    @property
    def is_told(self) -> bool:
        """Whether every kubelet has had its last word, so that no run can have been missed."""
        return all(pod.has_ended or not pod.node for pod in self.pods.values())

    @property
    def has_begun(self) -> bool:
        return any(pod.run is not None for pod in self.pods.values())

    def see_pod(self, item: Object, is_gone: bool) -> None:
        pod = self.pods.setdefault(item["metadata"]["uid"], Pod(item, self.container))
        # Tidying a pod away does not change how it ended.
        if not pod.ended_by_itself and not _is_older(item, pod.item):
            pod.item = item
        pod.is_gone |= is_gone

    def see_workload(self, item: Object, is_gone: bool) -> None:
        if self.workload is None or not _is_older(item, self.workload):
            self.workload = item
        self.is_gone |= is_gone


def _is_older(item: Object, other: Object) -> bool:
    """A watch can lag behind a direct read."""
    new, old = (each["metadata"].get("resourceVersion", "") for each in (item, other))
    return bool(new.isdigit() and old.isdigit() and int(new) < int(old))
