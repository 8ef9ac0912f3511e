"""How an attempt ended, from what the cluster says of its objects."""

from typing import NamedTuple

from jobledger.adapters.executors.kubernetes import naming
from jobledger.adapters.executors.kubernetes.kinds import Object
from jobledger.adapters.executors.kubernetes.picture import Picture, Pod, conditions, exit_of
from jobledger.domain.job.events import Cause

#: By the reason of a pod, or of its condition DisruptionTarget. Any other is the node's refusal.
_DISRUPTIONS = {
    "DeadlineExceeded": Cause.WALLTIME,
    "Evicted": Cause.PREEMPTED,
    "EvictionByEvictionAPI": Cause.PREEMPTED,
    "Preempting": Cause.PREEMPTED,
    "PreemptionByScheduler": Cause.PREEMPTED,
    "TerminationByKubelet": Cause.PREEMPTED,
}
#: Why a container waits. The kubelet tries again for ever, and these two will never work.
_HOPELESS = ("InvalidImageName", "ErrImageNeverPull")
_STUCK = {
    **dict.fromkeys((*_HOPELESS, "ErrImagePull", "ImagePullBackOff"), Cause.STAGING),
    **dict.fromkeys(
        ("ImageInspectError", "RegistryUnavailable", "SignatureValidationFailed"), Cause.STAGING
    ),
    **dict.fromkeys(("CreateContainerConfigError", "CreateContainerError"), Cause.SUBMISSION),
}


class Verdict(NamedTuple):
    #: None for success.
    cause: Cause | None
    message: str | None = None
    exit_code: int | None = None
    signal: int | None = None
    #: The cluster's time.
    at: str | None = None
    pod: Pod | None = None


def judge(picture: Picture) -> Verdict | None:
    """None while it may go on."""
    held, chief = conditions(picture.workload or {}), picture.chief
    failed = held.get("Failed") or held.get("FailureTarget")
    finished = (chief and chief.run and chief.run.get("finishedAt")) or None
    if not failed and (done := held.get("Succeeded") or held.get("Complete")):
        return Verdict(None, exit_code=0, at=finished or done.get("lastTransitionTime"))
    if failed and "deadline" in _words(failed).lower():
        return Verdict(Cause.WALLTIME, _words(failed), at=failed.get("lastTransitionTime"))

    is_chief_done = chief and chief.ended_by_itself and chief.status["phase"] == "Succeeded"
    if is_chief_done and picture.is_plain:
        return Verdict(None, exit_code=0, at=finished)
    if "Suspended" in held and picture.has_begun:
        return Verdict(Cause.PREEMPTED, f"suspended while it ran: {_words(held['Suspended'])}")
    # Once the chief is done, the others may fail for want of it, or be stopped by the operator.
    if failed or not (is_chief_done or picture.is_elastic or "Suspended" in held):
        faults = [fault for pod in picture.pods.values() if (fault := _fault(pod))]
        if faults:
            return _named(min(faults, key=_blame), picture)
    if failed:
        cause = Cause.SUBMISSION if "Validation" in _words(failed) else Cause.UNKNOWN
        return Verdict(cause, _words(failed), at=failed.get("lastTransitionTime"))
    if picture.is_gone:
        return Verdict(Cause.LOST, "it was deleted from the cluster, and not by Jobledger")
    return None


def obstacle(picture: Picture) -> tuple[Verdict, bool] | None:
    """What keeps a container from starting, and whether waiting is of no use."""
    for pod in picture.pods.values():
        for container in () if pod.is_deleted else pod.containers:
            waiting = (container.get("state") or {}).get("waiting") or {}
            if (reason := waiting.get("reason")) in _STUCK:
                verdict = Verdict(_STUCK[reason], _words(waiting), pod=pod)
                return _named(verdict, picture), reason in _HOPELESS
    return None


def delay(picture: Picture) -> str | None:
    """Why it does not start, if the cluster has said so."""
    if suspended := conditions(picture.workload or {}).get("Suspended"):
        return _words(suspended)
    for pod in picture.pods.values():
        for condition in pod.status.get("conditions") or ():
            if (condition["type"], condition.get("status")) == ("PodScheduled", "False"):
                return _words(condition)
    # An event outlasts its cause, so one of a pod that could not be made counts only until one is.
    return picture.complaints.get(bool(picture.pods))


def _fault(pod: Pod) -> Verdict | None:
    has_failed = pod.status.get("phase") == "Failed"
    if pod.ended_by_itself and not has_failed:
        return None
    at = pod.run and pod.run.get("finishedAt")
    # A disruption that was announced may still be called off.
    if has_failed or pod.is_deleted:
        for said in (conditions(pod.item).get("DisruptionTarget"), pod.status):
            if said and (reason := said.get("reason")):
                is_shutdown = "shutdown" in _words(said).lower()
                cause = Cause.NODE if is_shutdown else _DISRUPTIONS.get(reason, Cause.NODE)
                return Verdict(cause, _words(said), at=at or None, pod=pod)
    if pod.is_deleted and not pod.ended_by_itself:
        return Verdict(Cause.LOST, "its pod was deleted, and not by Jobledger", pod=pod)
    # Until the phase changes, a kill may yet turn out to be an eviction.
    if has_failed or pod.item["spec"].get("restartPolicy") != "Never":
        for container in pod.containers:
            if (ended := exit_of(container)) and ended.get("exitCode"):
                return _exit(ended, container["name"], pod)
    return Verdict(Cause.UNKNOWN, "its pod failed", pod=pod) if has_failed else None


def _exit(ended: Object, container: str, pod: Pod) -> Verdict:
    code, signal, reason = ended["exitCode"], ended.get("signal"), ended.get("reason")
    found = Verdict(Cause.EXIT_CODE, None, code, None, ended.get("finishedAt"), pod)
    if reason == "ContainerStatusUnknown":
        return found._replace(cause=Cause.NODE, message=_words(ended), exit_code=None)
    if container != pod.container:
        cause = Cause.STAGING if container == naming.UNPACK else Cause.EXIT_CODE
        return found._replace(cause=cause, message=f"container {container} exited with {code}")
    if reason == "OOMKilled":
        return found._replace(cause=Cause.MEMORY, message="OOMKilled: it used too much memory")
    if signal:
        message = f"killed by signal {signal}"
        return found._replace(cause=Cause.SIGNAL, message=message, exit_code=None, signal=signal)
    detail = f" ({_words(ended)})" if ended.get("message") else ""
    return found._replace(message=f"exited with status {code}{detail}")


def _blame(fault: Verdict) -> tuple[object, ...]:
    """Replicas fail when a peer does, so the likeliest first cause comes first.

    An operator deletes the other pods of a job that has failed, so deletions come last.
    """
    is_consequence = fault.cause in (Cause.EXIT_CODE, Cause.SIGNAL, Cause.UNKNOWN)
    return fault.cause is Cause.LOST, is_consequence, fault.at or "~", fault.pod and fault.pod.name


def _named(verdict: Verdict, picture: Picture) -> Verdict:
    if verdict.pod is None or picture.is_plain:
        return verdict
    return verdict._replace(message=f"{verdict.pod.replica}: {verdict.message}")


def _words(said: Object) -> str:
    return ": ".join(filter(None, [said.get("reason"), said.get("message")])) or "no reason given"
