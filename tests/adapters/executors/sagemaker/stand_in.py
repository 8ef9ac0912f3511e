"""What moto lacks, through botocore's event hooks: jobs that take time, fail, stop and log.

moto still gets every Create call, and holds S3, the logs, models and packages. A plain job's
container is a process here. A step's job runs nothing, and ends as the test says.
"""

import os
import re
import subprocess
import threading
import time
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime
from types import SimpleNamespace

import psutil
from botocore.exceptions import ReadTimeoutError

GROUP = "/aws/sagemaker/{}Jobs"


def check(value, shape):
    """The service model's limits that botocore leaves to the server."""
    limits = shape.metadata
    if isinstance(value, str | list | dict):
        assert len(value) <= limits.get("max", len(value)), shape.name
    if shape.type_name == "structure":
        for key, each in value.items():
            check(each, shape.members[key])
    elif shape.type_name in ("list", "map"):
        for each in value if shape.type_name == "list" else value.values():
            check(each, shape.member if shape.type_name == "list" else shape.value)
    elif shape.type_name == "string":
        assert value in limits.get("enum", [value]), shape.name
        if "\\p" not in (pattern := limits.get("pattern", "\\p")):
            assert re.fullmatch(pattern, value), (shape.name, value)


def error(code, message="", status=400):
    said = {"Code": code, "Message": message}
    answer = {"Error": said, "ResponseMetadata": {"HTTPStatusCode": status}}
    return SimpleNamespace(status_code=status), answer


class StandIn:
    def __init__(self, logs, s3, directory):
        self.logs, self.s3, self._directory = logs, s3, directory
        self.jobs, self.requests, self.calls = {}, {}, Counter()
        #: By operation: errors to give first. And how many Create answers to lose.
        self.faults, self.lost = {}, 0
        self.on_step = lambda name: None
        self._processes, self._threads, self._lock = {}, [], threading.Lock()

    def attach(self, events):
        events.register("before-parameter-build.sagemaker", self._note)
        events.register("before-call.sagemaker", self._before)
        events.register("after-call.sagemaker", self._after)

    def end(self, name, status="Completed", **more):
        job = self.jobs[name]
        kind = job["kind"]
        job |= {f"{kind}EndTime": datetime.now(UTC), f"{kind}JobStatus": status, **more}

    def log(self, name, lines):
        group, stream = GROUP.format(self.jobs[name]["kind"]), f"{name}/algo-1-1"
        where = {"logGroupName": group, "logStreamName": stream}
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

    def _note(self, params, context, **_):
        context["asked"] = params

    def _before(self, model, context, **_):
        asked = context["asked"]
        self.calls[model.name] += 1
        check(asked, model.input_shape)
        if self.faults.get(model.name):
            return self.faults[model.name].pop()
        if not (found := re.fullmatch(r"(Create|Describe|Stop|List)(\w+)Jobs?", model.name)):
            return None
        verb, kind = found.groups()
        key, status, answer = f"{kind}JobName", f"{kind}JobStatus", {}
        job = self.jobs.get(name := asked.get(key))
        if verb == "Create":
            return error("ResourceInUse") if job else None
        if verb == "List":
            jobs = [each for each in self.jobs.values() if each.get(status) == "InProgress"]
            first = int(asked.get("NextToken", 0))
            last = first + 1  # A page may be shorter than was asked for.
            answer = {f"{kind}JobSummaries": [{key: each[key]} for each in jobs[first:last]]}
            answer |= {"NextToken": str(last)} if jobs[last:] else {}
        elif job is None:
            return error("ValidationException", "Requested resource not found.")
        elif verb == "Describe":
            answer = {k: v for k, v in job.copy().items() if k in model.output_shape.members}
        elif job[status] != "InProgress":
            return error("ValidationException", "The job has ended.")
        else:
            self._stop(name)
        return SimpleNamespace(status_code=200), answer

    def _after(self, model, context, http_response, **_):
        if not model.name.startswith("Create") or http_response.status_code != 200:
            return
        asked = self.requests[model.name] = context["asked"]
        if model.name.endswith("Job"):
            kind = model.name[len("Create") : -len("Job")]
            name = asked[f"{kind}JobName"]
            state = {f"{kind}JobStatus": "InProgress", f"{kind}StartTime": datetime.now(UTC)}
            self.jobs[name] = asked | state | {"kind": kind}
            if (
                asked.get("AppSpecification", {}).get("ContainerEntrypoint", [""])[-1]
                == "jobledger"
            ):
                self._start(name, asked)
            else:
                self.on_step(name)
        if self.lost:
            self.lost -= 1
            raise ReadTimeoutError(endpoint_url="loopback")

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
        if self.jobs[name]["ProcessingJobStatus"] == "Stopping":
            self.end(name, "Stopped")
        elif code := process.returncode:
            self.end(name, "Failed", FailureReason=f"AlgorithmError: , exit code: {code}")
        else:
            self.end(name)

    def _stop(self, name):
        if name not in self._processes:
            return self.end(name, "Stopped")
        self.jobs[name]["ProcessingJobStatus"] = "Stopping"
        family = self._family(name)
        self._processes[name].terminate()
        threading.Timer(0.5, _kill, [family]).start()

    def _family(self, name):
        if self._processes[name].poll() is None:
            with suppress(psutil.NoSuchProcess):
                first = psutil.Process(self._processes[name].pid)
                return [first, *first.children(recursive=True)]
        return []


def _kill(family):
    """A container takes all its processes with it."""
    for process in family:
        with suppress(psutil.NoSuchProcess):
            process.kill()
