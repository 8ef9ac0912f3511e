"""Plays the Job controller and Kubeflow's operators: pods for each replica, and conditions."""

import copy
import json

from tests.adapters.executors.kubernetes.kubelet import now


def condition(type, status="True", reason="Because", message=""):
    times = {"lastTransitionTime": now()}
    return {"type": type, "status": status, "reason": reason, "message": message} | times


def pods_of(kind, workload):
    """The first is the one whose success is the job's."""
    name, spec = workload["metadata"]["name"], workload["spec"]
    if kind == "Job":
        return [pod(f"{name}-abcde", spec["template"])]
    if kind == "TrainJob":
        return [node(name, spec, index) for index in range(spec["trainer"]["numNodes"])]
    by_role = spec.get("tfReplicaSpecs") or spec["pytorchReplicaSpecs"]
    order = [role for role in ("Chief", "Master", "Worker", "PS", "Evaluator") if role in by_role]
    assert len(order) == len(by_role), "the operator would refuse a role"
    pods = []
    for role in order:
        for index in range(by_role[role]["replicas"]):
            made = pod(f"{name}-{role.lower()}-{index}", by_role[role]["template"])
            made["metadata"]["labels"]["training.kubeflow.org/replica-index"] = str(index)
            container = made["spec"]["containers"][0]
            assert container["name"] == {"TFJob": "tensorflow", "PyTorchJob": "pytorch"}[kind]
            task = json.dumps({"task": {"type": role.lower(), "index": index}})
            variable = ("TF_CONFIG", task) if kind == "TFJob" else ("RANK", str(len(pods)))
            container["env"].append({"name": variable[0], "value": variable[1]})
            pods.append(made)
    return pods


def pod(name, template):
    made = copy.deepcopy(template)
    made["metadata"]["name"] = name
    return made


def node(name, spec, index):
    [patch], trainer = spec["runtimePatches"], spec["trainer"]
    [job] = patch["trainingRuntimeSpec"]["template"]["spec"]["replicatedJobs"]
    made = pod(f"{name}-{job['name']}-0-{index}-abcde", job["template"]["spec"]["template"])
    made["metadata"]["annotations"]["batch.kubernetes.io/job-completion-index"] = str(index)
    made["spec"]["restartPolicy"] = "OnFailure"
    made["spec"]["containers"][0] |= {key: trainer[key] for key in ("image", "command", "env")}
    made["spec"]["containers"][0]["resources"] = trainer["resourcesPerNode"]
    return made


def conditions_of(kind, phases):
    """A Job's pod says all that the executor needs, so its own status is left alone."""
    if kind != "Job" and "Failed" in phases:
        return [condition("Failed")]
    if kind == "TrainJob":
        return [condition("Complete")] if set(phases) == {"Succeeded"} else None
    if kind != "Job" and phases[0] == "Succeeded":
        return [condition("Succeeded"), condition("Running", "False"), condition("Created")]
    return None
