from itertools import permutations

import pytest

from jobledger.adapters.executors.kubernetes.picture import Picture
from jobledger.adapters.executors.kubernetes.verdicts import judge

DEADLINE = "Job a has failed because it was active longer than specified deadline"


def pod(replica, phase, code=None, reason="Error", at="2030-01-01T00:00:05Z", **metadata):
    role, index = replica.split("-")
    run = {"startedAt": "2030-01-01T00:00:00Z"}
    ended = {"terminated": run | {"exitCode": code, "reason": reason, "finishedAt": at}}
    state = {"running": run} if code is None else ended
    labels = {"jobledger/role": role, "training.kubeflow.org/replica-index": index}
    return {
        "metadata": {"uid": replica, "name": replica, "labels": labels} | metadata,
        "spec": {"restartPolicy": "Never"},
        "status": {"phase": phase, "containerStatuses": [{"name": "tensorflow", "state": state}]},
    }


def verdict(conditions=(), pods=(), **traits):
    picture = Picture("worker-0", "tensorflow", **traits)
    listed = [dict(zip(("type", "status", "message"), each, strict=False)) for each in conditions]
    picture.see_workload({"metadata": {}, "status": {"conditions": listed}}, False)
    for each in pods:
        picture.see_pod(each, False)
    found = judge(picture)
    return found and (found.cause or "succeeded", found.pod and found.pod.replica)


@pytest.mark.parametrize(
    ("conditions", "state"),
    [
        ([("Created", "True"), ("Running", "False"), ("Succeeded", "True")], "succeeded"),
        ([("Created", "True"), ("Running", "True"), ("Failed", "True")], "unknown"),
        ([("Created", "True"), ("Running", "True"), ("Failed", "False")], None),
        ([("Restarting", "True"), ("Succeeded", "Unknown"), ("Running", "False")], None),
        ([("Succeeded", "True"), ("Failed", "True"), ("Running", "False")], "unknown"),
        ([("Suspended", "False"), ("Complete", "True")], "succeeded"),
        ([("Created", "True"), ("Failed", "True", DEADLINE)], "walltime"),
    ],
)
def test_kubeflow_conditions_come_in_any_order(conditions, state):
    assert {verdict(each) for each in permutations(conditions)} == {state and (state, None)}


def test_the_first_cause_is_blamed_in_whatever_order_pods_are_seen():
    peer = pod("worker-0", "Failed", 1, at="2030-01-01T00:00:09Z")
    tidied = pod("ps-0", "Running", deletionTimestamp="2030-01-01T00:00:10Z")
    for first, cause in [("Error", "exit-code"), ("OOMKilled", "memory")]:
        pods = [peer, tidied, pod("worker-1", "Failed", 137, first)]
        assert {verdict(pods=each) for each in permutations(pods)} == {(cause, "worker-1")}


def test_after_the_chief_or_in_an_elastic_job_the_operator_decides():
    pods = [pod("worker-0", "Succeeded", 0), pod("worker-1", "Failed", 1)]
    assert verdict(pods=pods) is None
    assert verdict(pods=pods[1:], is_elastic=True) is None
    assert verdict([("Succeeded", "True")], pods) == ("succeeded", None)
    assert verdict([("Failed", "True")], pods) == ("exit-code", "worker-1")


def test_a_pod_that_exits_with_0_when_it_is_deleted_has_not_succeeded():
    deleted = pod("worker-0", "Succeeded", 0, deletionTimestamp="2030-01-01T00:00:04Z")
    assert verdict(pods=[deleted]) == ("lost", "worker-0")
    assert verdict([("Succeeded", "True")], [pod("worker-0", "Succeeded", 0), deleted])[1] is None


def test_suspension_preempts_only_what_has_begun():
    assert verdict([("Suspended", "True")]) is None
    assert verdict([("Suspended", "True")], [pod("ps-0", "Running")]) == ("preempted", None)
