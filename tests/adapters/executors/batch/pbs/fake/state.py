"""The fake server: a file of jobs under a lock, and what it does when they start and end.

Each command is a new process, so this package imports little, and nothing of Jobledger's.
"""

import fcntl
import json
import os
import sys
import time
from contextlib import contextmanager

HOST = "head"
CAPACITY = {"ncpus": 16, "ngpus": 2}
QUEUES = {
    "workq": {},
    "short": {"resources_max.walltime": "00:01:00"},
    "one": {"max_queued": "[u:PBS_GENERIC=1]"},
    "closed": {"enabled": "False"},
}
_ROOT = __file__.removesuffix(f"{__name__.replace('.', '/')}.py")


def python(module):
    """How to run the `main` of one of this package's modules."""
    code = f"import sys; sys.path[0:0] = [{_ROOT!r}]; from {__package__}.{module} import main"
    return [sys.executable, "-ISc", f"{code}; sys.exit(main(*sys.argv[1:]))"]


@contextmanager
def opened(directory):
    with open(f"{directory}/lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        server = Server(directory)
        yield server
        server.save()


class Server:
    def __init__(self, directory):
        self.directory = directory
        try:
            with open(f"{directory}/state") as file:
                self._saved = file.read()
        except FileNotFoundError:
            self._saved = '{"settings": {"history": true, "next": 1}, "jobs": {}}'
        state = json.loads(self._saved)
        #: By id, each job's attributes. Those that start with `_` are the fake's own.
        self.settings, self.jobs = state["settings"], state["jobs"]

    def save(self):
        if (text := json.dumps({"settings": self.settings, "jobs": self.jobs})) != self._saved:
            with open(f"{self.directory}/state.new", "w") as file:
                file.write(text)
            os.replace(file.name, f"{self.directory}/state")

    def elements(self, id):
        prefix = id.removesuffix("]")
        return [each for each in self.jobs if each.startswith(prefix) and each != id]

    def shown(self, id):
        """An element with no record of its own is listed with its array's attributes."""
        job = self.jobs[id]
        if "array_id" not in job or "run_count" in job:
            return job
        parent = self.jobs[job["_array"]]
        left_out = ("array", "project", "history_timestamp")
        shown = {name: value for name, value in parent.items() if name not in left_out}
        shown["job_state"] = job["job_state"]
        if job["job_state"] == "Q":
            return shown | {"substate": 10}
        return shown | {"comment": "Subjob finished"}

    def schedule(self):
        running = [job for job in self.jobs.values() if job["job_state"] == "R"]
        free = {name: n - sum(_wants(job, name) for job in running) for name, n in CAPACITY.items()}
        for id, job in list(self.jobs.items()):
            if after := job["job_state"] == "H" and job.get("_after"):
                self._release(id, self.jobs.get(after, {}))
            parent = self.jobs.get(job.get("_array"), job)
            if job["job_state"] != "Q" or "array" in job or parent["job_state"] == "H":
                continue
            told = job if parent["job_state"] == "B" else parent
            if self.settings.get("node_is_down"):
                told["comment"] = "Not Running: Not enough free nodes available"
            elif short := next((name for name in free if _wants(job, name) > free[name]), None):
                wanted, total = _wants(job, short), CAPACITY[short]
                told["comment"] = (
                    f"{'Can Never Run' if wanted > total else 'Not Running'}: Insufficient amount "
                    f"of resource: {short} (R: {wanted} A: {free[short]} T: {total})"
                )
            else:
                free = {name: left - _wants(job, name) for name, left in free.items()}
                self._start(id, job, parent)

    def delete(self, id, by):
        job = self.jobs[id]
        if "array" in job:
            job["_deleted"] = True
            for each in self.elements(id):
                if self.jobs[each]["job_state"] == "X":
                    self.jobs[each].pop("run_count", None)
            for each in self.elements(id):
                if self.jobs.get(each, {}).get("job_state") in ("Q", "R"):
                    self.delete(each, by)
        elif job["job_state"] == "R":
            if "_stop" not in job:
                job["comment"] += f" and terminated by {by}@{HOST}"
                self.stop(id, "deleted")
        else:
            if "comment" in job:
                job["comment"] += " and terminated"
            self.finish(id, 91)

    def stop(self, id, why):
        """Tell its node, which reports back to `ended`."""
        self.jobs[id]["_stop"] = why
        open(self.file(id, f"stop{self.jobs[id]['run_count']}"), "w").close()

    def ended(self, id, status, exceeded):
        job = self.jobs[id]
        why = job.pop("_stop", None)
        if why in ("rerun", "node") and job["Rerunable"] == "True":
            job |= {"job_state": "Q", "substate": 10, "Exit_status": -20 if why == "node" else -11}
            del job["stime"], job["exec_host"], job["exec_vnode"]
        elif why == "node":
            job["Exit_status"] = -20
            self.finish(id, 93)
        else:
            job["Exit_status"] = status
            if why is None:
                word = f"exceeded resource {exceeded}" if exceeded else "failed"
                job["comment"] += f" and {word if status else 'finished'}"
            self.finish(id, 91 if why else 93 if status else 92)
        self.schedule()

    def finish(self, id, substate):
        job, now = self.jobs[id], int(time.time())
        job |= {"job_state": "F", "substate": substate, "mtime": now, "history_timestamp": now}
        if "stime" in job:
            job["obittime"] = now
        if "array_id" in job:
            self._element_ended(job)
        elif not self.settings["history"]:
            for each in [id, *(self.elements(id) if "array" in job else ())]:
                del self.jobs[each]

    def file(self, id, kind):
        return f"{self.directory}/{id}.{kind}"

    def _element_ended(self, job):
        job["job_state"] = "X"
        parent = self.jobs[job["_array"]]
        if "run_count" in job:
            parent["Exit_status"] = int(bool(job["Exit_status"]))
            parent["_has_failed"] = parent.get("_has_failed") or parent["Exit_status"]
            if not self.settings["history"]:
                del job["run_count"]
        elements = [self.jobs[each] for each in self.elements(job["_array"])]
        if all(each["job_state"] == "X" for each in elements):
            for each in elements:
                each["job_state"] = "F"
            substate = 91 if "_deleted" in parent else 93 if parent.get("_has_failed") else 92
            word = {91: "terminated", 92: "finished", 93: "failed"}[substate]
            parent["comment"] = f"{parent.get('comment', '')} and {word}"
            self.finish(job["_array"], substate)

    def _release(self, id, other):
        if other.get("job_state") == "F":
            if other.get("Exit_status") == 0:
                self.jobs[id] |= {"job_state": "Q", "substate": 10}
            else:
                self.finish(id, 92)

    def _start(self, id, job, parent):
        now, cpus = int(time.time()), _wants(job, "ncpus")
        when = time.strftime("%a %b %d at %H:%M")
        if parent is not job and parent["job_state"] == "Q":
            began = f"Job Array Began at {when}"
            parent |= {"job_state": "B", "substate": 70, "stime": now, "comment": began}
        job.pop("Exit_status", None)
        job |= {
            "job_state": "R",
            "substate": 42,
            "stime": now,
            "mtime": now,
            "run_count": job.get("run_count", 0) + 1,
            "exec_host": f"{HOST}/0" + (f"*{cpus}" if cpus > 1 else ""),
            "exec_vnode": f"({HOST}:ncpus={cpus})",
            "comment": f"Job run at {when} on ({HOST}:ncpus={cpus})",
        }
        argv = [*python("node"), self.directory, id]
        quiet = [(os.POSIX_SPAWN_OPEN, n, os.devnull, os.O_RDWR, 0) for n in (0, 1)]
        flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT
        errors = (os.POSIX_SPAWN_OPEN, 2, f"{self.directory}/errors", flags, 0o600)
        os.posix_spawnp("setsid", ["setsid", *argv], {}, file_actions=[*quiet, errors])


def _wants(job, name):
    return int(job.get(f"Resource_List.{name}", 0))
