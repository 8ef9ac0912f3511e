"""Runs one job as a MOM does: in a session of its own, all of which it signals."""

import ctypes
import os
import select
import signal
import time
from contextlib import suppress

from tests.adapters.executors.batch.pbs.fake.state import HOST, opened

KILL_DELAY = 2
#: Conda's Pythons have no `os.pidfd_open`.
PIDFD_OPEN = 434


def main(directory, id):
    with opened(directory) as server:
        job = server.jobs[id]
    stop = server.file(id, f"stop{job['run_count']}")
    log = job["Output_Path"].partition(":")[2].replace("^array_index^", job.get("array_index", ""))
    began = time.monotonic()
    pid = _launch(server, id, job, log)
    ending = ctypes.CDLL(None).syscall(PIDFD_OPEN, pid, 0)
    exceeded = stopped_at = None
    while not select.select([ending], [], [], 0.03)[0]:
        if stopped_at is None:
            exceeded = _exceeded(job, pid, time.monotonic() - began, log)
            if exceeded or os.path.exists(stop):
                stopped_at = time.monotonic()
                with opened(directory) as server:
                    is_dead = server.jobs[id].get("_stop") == "node"
                _signal(pid, signal.SIGKILL if is_dead else signal.SIGTERM)
        elif time.monotonic() > stopped_at + KILL_DELAY:
            _signal(pid, signal.SIGKILL)
    _signal(pid, signal.SIGKILL)
    _, raw, used = os.wait4(pid, 0)
    status = os.waitstatus_to_exitcode(raw)
    if exceeded:
        status = {"walltime": -29, "mem": -27}[exceeded]
    elif stopped_at:
        # The status is that of the login shell that started the script.
        status = 256 + signal.SIGTERM
    elif status < 0:
        status = 128 - status
    with opened(directory) as server:
        server.jobs[id] |= {
            "resources_used.cput": _clock(used.ru_utime + used.ru_stime),
            "resources_used.mem": f"{used.ru_maxrss}kb",
            "resources_used.walltime": _clock(time.monotonic() - began),
        }
        server.ended(id, status, exceeded)


def _launch(server, id, job, log):
    with open(server.file(id, "nodes"), "w") as nodes:
        nodes.write(f"{HOST}\n" * job["Resource_List.nodect"])
    env = job["_env"] | {
        "PBS_ENVIRONMENT": "PBS_BATCH",
        "PBS_JOBID": f"{id}.{HOST}",
        "PBS_JOBNAME": job["Job_Name"],
        "PBS_NODEFILE": nodes.name,
        "PBS_QUEUE": job["queue"],
        "NCPUS": str(job["Resource_List.ncpus"]),
    }
    if "array_id" in job:
        env |= {"PBS_ARRAY_ID": job["array_id"], "PBS_ARRAY_INDEX": job["array_index"]}
    if pid := os.fork():
        return pid
    try:
        os.setsid()
        os.chdir(env["HOME"])
        os.umask(0o077)
        for each in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(each, signal.SIG_DFL)
        with suppress(OSError):
            os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND | os.O_CREAT), 1)
        os.dup2(1, 2)
        os.execve("/bin/bash", ["bash", job["_script"]], env)
    finally:
        os._exit(254)


def _exceeded(job, session, elapsed, log):
    """Limits are checked now and then, and so a job overruns a little."""
    said = None
    if elapsed > job.get("_walltime", float("inf")) + 1:
        said = f"walltime {int(elapsed)} exceeded limit {job['_walltime']}"
    elif "_memory" in job and elapsed > 0.5:
        used = sum(int(fields[21]) for _, fields in _members(session)) * os.sysconf("SC_PAGESIZE")
        if used > job["_memory"]:
            said = f"mem {used >> 10}kb exceeded limit {job['_memory'] >> 10}kb"
    if said:
        with suppress(OSError), open(log, "a") as file:
            file.write(f"=>> PBS: job killed: {said}\n")
    return said and said.split()[0]


def _members(session):
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with suppress(OSError):
            if os.getsid(pid) == session:
                with open(f"/proc/{pid}/stat") as file:
                    yield pid, file.read().rpartition(") ")[2].split()


def _signal(session, number):
    for pid in {session, *(pid for pid, _ in _members(session))}:
        with suppress(ProcessLookupError):
            os.kill(pid, number)


def _clock(seconds):
    return time.strftime("%H:%M:%S", time.gmtime(seconds))
