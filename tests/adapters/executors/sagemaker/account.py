"""An AWS account in moto, whose jobs take time.

moto answers every call. Its jobs run nothing and are born `Completed`, so this plays the instances,
and writes how each job stands into moto's own record. A plain job's container is a process. A
step's job ends as the test says.
"""

import json
import os
import re
import subprocess
import threading
import time
from collections import Counter
from contextlib import suppress

import psutil
from moto.core.utils import camelcase_to_underscores, utcnow
from moto.sagemaker.models import sagemaker_backends
from moto.sagemaker.responses import SageMakerResponse

GROUP = "/aws/sagemaker/{}Jobs"
KINDS = ("Processing", "Training", "Transform")


def faults(value, shape):
    """By the service model's lengths, ranges, enums and patterns, which botocore leaves to AWS."""
    limits = shape.metadata
    size = len(value) if isinstance(value, str | list | dict) else value
    if "max" in limits and size > limits["max"]:
        yield f"{shape.name} is over {limits['max']}"
    if shape.type_name == "structure":
        for key, each in value.items():
            yield from faults(each, shape.members[key])
    elif shape.type_name == "list":
        for each in value:
            yield from faults(each, shape.member)
    elif shape.type_name == "map":
        for key, each in value.items():
            yield from (*faults(key, shape.key), *faults(each, shape.value))
    elif shape.type_name == "string":
        pattern = limits.get("pattern", "\\p")  # Python has no \p.
        is_match = "\\p" in pattern or re.fullmatch(pattern, value)
        if not is_match or value not in limits.get("enum", [value]):
            yield f"{shape.name} cannot be {value!r}"


class Account:
    def __init__(self, session, directory, monkeypatch):
        self.logs, self.s3, self.sagemaker = map(session.client, ("logs", "s3", "sagemaker"))
        self._backend, self._directory = sagemaker_backends["123456789012"]["us-east-1"], directory
        self._backend.reset()
        #: What has reached moto's SageMaker: counts and the last request, by operation.
        self.calls, self.requests = Counter(), {}
        #: The access key of the last call, and what was wrong with any request.
        self.key, self.faults = None, []
        #: Called with each step's job's name. And before the answer to each Create is sent.
        self.on_step, self.on_created = lambda name: None, lambda: None
        self._kinds, self._processes, self._threads = {}, {}, []
        self._lock = threading.RLock()
        answer = SageMakerResponse.call_action
        monkeypatch.setattr(SageMakerResponse, "call_action", lambda it: self._hear(it, answer))

    @property
    def jobs(self):
        return list(self._kinds)

    def status(self, name):
        return getattr(self._record(name), f"{self._kinds[name].lower()}_job_status")

    def end(self, name, status="Completed", **more):
        kind = self._kinds[name]
        self._set(name, **{f"{kind}EndTime": utcnow(), f"{kind}JobStatus": status}, **more)

    def forget(self, name):
        with self._lock:
            del self._table(name)[name]

    def log(self, name, lines, stream="algo-1-1"):
        group = GROUP.format(self._kinds[name])
        where = {"logGroupName": group, "logStreamName": f"{name}/{stream}"}
        with self._lock:
            with suppress(self.logs.exceptions.ResourceAlreadyExistsException):
                self.logs.create_log_stream(**where)
            events = [{"timestamp": int(time.time() * 1000), "message": each} for each in lines]
            self.logs.put_log_events(**where, logEvents=events)

    def close(self):
        for name in self._processes:
            _kill(self._family(name))
        for thread in self._threads:
            thread.join(3)

    def _table(self, name):
        return getattr(self._backend, f"{self._kinds[name].lower()}_jobs")

    def _record(self, name):
        return self._table(name)[name]

    def _set(self, name, **fields):
        with self._lock:
            for field, value in fields.items():
                setattr(self._record(name), camelcase_to_underscores(field), value)

    def _hear(self, call, answer):
        operation, asked = call.headers["X-Amz-Target"].partition(".")[2], json.loads(call.body)
        shape = self.sagemaker.meta.service_model.operation_model(operation).input_shape
        with self._lock:
            self.calls[operation] += 1
            self.requests[operation] = asked
            self.key = re.search(r"Credential=([^/]*)", call.headers["Authorization"])[1]
            self.faults += faults(asked, shape)
            said = answer(call)
            if said[0] == 200 and (found := re.fullmatch(r"Create(\w+)Job", operation)):
                self._begin(found[1], asked)
            elif said[0] == 200 and operation == "StopProcessingJob":
                self._stop(asked["ProcessingJobName"])
        if operation.startswith("Create"):
            self.on_created()
        return said

    def _begin(self, kind, asked):
        if (name := asked[f"{kind}JobName"]) in self._kinds:
            self.faults.append(f"{name} was made twice")
        self._kinds[name] = kind
        times = {f"{kind}StartTime": utcnow(), f"{kind}EndTime": None}
        self._set(name, **{f"{kind}JobStatus": "InProgress"}, **times)
        if kind == "Training":
            self._set(name, SecondaryStatus="Training")
        if asked.get("AppSpecification", {}).get("ContainerEntrypoint", [""])[-1] == "jobledger":
            self._start(name, asked)
        else:
            self.on_step(name)

    def _start(self, name, asked):
        app = asked["AppSpecification"]
        self._processes[name] = subprocess.Popen(
            app["ContainerEntrypoint"] + app["ContainerArguments"],
            env={"PATH": os.environ["PATH"], "TMPDIR": self._directory},
            stdout=subprocess.PIPE, stderr=subprocess.STDOUT, start_new_session=True, text=True,
        )  # fmt: skip
        if limit := asked.get("StoppingCondition", {}).get("MaxRuntimeInSeconds"):
            threading.Timer(limit, self._stop, [name]).start()
        self._threads.append(threading.Thread(target=self._follow, args=[name], daemon=True))
        self._threads[-1].start()

    def _follow(self, name):
        with self._processes[name] as process:
            for line in process.stdout:
                self.log(name, [line.removesuffix("\n")])
        with self._lock:
            if self.status(name) == "Stopping":
                self.end(name, "Stopped")
            elif code := process.returncode:
                self.end(name, "Failed", FailureReason=f"AlgorithmError: , exit code: {code}")
            else:
                self.end(name)

    def _stop(self, name):
        with self._lock:
            if not (family := self._family(name)):
                return
            self._set(name, ProcessingJobStatus="Stopping")
            self._processes[name].terminate()
        threading.Timer(0.5, _kill, [family]).start()

    def _family(self, name):
        if name in self._processes and self._processes[name].poll() is None:
            with suppress(psutil.NoSuchProcess):
                first = psutil.Process(self._processes[name].pid)
                return [first, *first.children(recursive=True)]
        return []


def _kill(family):
    """A container takes all its processes with it."""
    for process in family:
        with suppress(psutil.NoSuchProcess):
            process.kill()
