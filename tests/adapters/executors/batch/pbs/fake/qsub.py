"""Accepts what OpenPBS accepts of the options that tests use, and refuses in its words."""

import os
import pwd
import re
import sys
import time
from getopt import GetoptError, getopt

from tests.adapters.executors.batch.pbs.fake.state import HOST, QUEUES

_OF_A_CHUNK = {"ncpus", "ngpus", "mem", "vmem", "mpiprocs", "ompthreads", "host", "vnode", "arch"}
_JOB_WIDE = {"select", "walltime", "place", "pmem", "cput", "file"}
_NAMED = {"-A": "Account_Name", "-P": "project", "-m": "Mail_Points", "-M": "Mail_Users"}
_USAGE = "\nusage: qsub [-a date_time] [-A account_string] [-c interval]"


class Refusal(Exception):
    """Its words, and the exit status."""


def qsub(server, *argv):
    try:
        id = _submit(server, argv)
    except Refusal as refusal:
        print(f"qsub: {refusal.args[0]}", file=sys.stderr)
        return refusal.args[1]
    server.schedule()
    if server.settings.pop("loses_answer", False):
        print("qsub: End of File", file=sys.stderr)
        return 1
    print(f"{id}.{HOST}")
    return 0


def _submit(server, argv):
    try:
        pairs, _ = getopt(argv, "A:fhj:J:k:l:m:M:N:o:P:q:r:v:W:")
    except GetoptError as error:
        raise Refusal(f"invalid option -- '{error.opt}'{_USAGE}", 2) from None
    options = dict(pairs)
    resources, others = (
        dict(i.partition("=")[::2] for name, text in pairs if name == kind for i in text.split(","))
        for kind in ("-l", "-W")
    )
    name, queue = options.get("-N", "STDIN"), options.get("-q", "workq").partition("@")[0]
    if not re.fullmatch(r"[\w+.-]{1,236}", name):
        raise Refusal(f"illegal -N value{_USAGE}", 2)
    indices, variables = _indices(options), _variables(options.get("-v", ""))
    number, user, now = server.settings["next"], pwd.getpwuid(os.getuid()).pw_name, int(time.time())
    job = {
        "Job_Name": name,
        "Job_Owner": f"{user}@{HOST}",
        "job_state": "Q",
        "queue": queue,
        "server": HOST,
        **dict.fromkeys(("ctime", "mtime", "qtime"), now),
        "Hold_Types": "n",
        "Output_Path": f"{HOST}:{options.get('-o', os.devnull)}",
        "Rerunable": str(options.get("-r") != "n"),
        **_resources(resources),
        "substate": 10,
        "project": "_pbs_project_default",
        **{to: options[name] for name, to in _NAMED.items() if name in options},
        "Variable_List": ",".join([f"PBS_O_HOST={HOST}", *variables]),
        **others,
        "_script": server.file(number, "SC"),
        "_env": {
            "HOME": os.environ.get("HOME", "/"),
            "USER": user,
            "LOGNAME": user,
            "PATH": "/usr/local/bin:/usr/bin:/bin",
            "PBS_O_WORKDIR": os.getcwd(),
            **dict(each.split("=", 1) for each in variables),
        },
    }
    _admit(server, job, max(len(indices), 1))
    if "depend" in others:
        after = others["depend"].partition(":")[2].partition(".")[0]
        job |= {"job_state": "H", "substate": 22, "Hold_Types": "s", "_after": after}
    if "-h" in options:
        job |= {"job_state": "H", "substate": 20, "Hold_Types": "u"}
    with open(job["_script"], "wb") as script:
        script.write(sys.stdin.buffer.read())
    server.settings["next"] += 1
    id = f"{number}[]" if indices else str(number)
    server.jobs[id] = job | {"array": "True"} if indices else job
    for index in indices:
        own = {"job_state": "Q", "array_id": f"{id}.{HOST}", "array_index": str(index)}
        server.jobs[f"{number}[{index}]"] = job | own | {"_array": id}
    return id


def _variables(text):
    items = [item.replace('"', "") for item in text.split(",") if item]
    if text.count("'") % 2 or not all("=" in item for item in items):
        raise Refusal("cannot send environment with the job", 1)
    return items


def _indices(options):
    if "-J" not in options:
        return range(0)
    found = re.fullmatch(r"(\d+)-(\d+)(?::(\d+))?", options["-J"])
    if not found or int(found[1]) >= int(found[2]):
        raise Refusal(f"illegal -J value{_USAGE}", 2)
    if options.get("-r") == "n":
        raise Refusal(f" cannot submit non-rerunable Array Job{_USAGE}", 2)
    indices = range(int(found[1]), int(found[2]) + 1, int(found[3] or 1))
    if len(indices) > 10_000:
        raise Refusal("Array job exceeds server or queue size limit", 3)
    return indices


def _resources(given):
    for name in given:
        if name in _OF_A_CHUNK:
            said = '"-lresource=" cannot be used with "select" or "place", resource is'
            raise Refusal(f"{said}: {name}", 5)
        if name not in _JOB_WIDE:
            raise Refusal(f"Unknown resource Resource_List.{name}", 187)
    listed = {"select": "1:ncpus=1", **given, "nodect": 0, "ncpus": 0}
    own = {}
    for chunk in listed["select"].split("+"):
        count, *items = chunk.split(":")
        each = {"ncpus": "1"} | dict(item.split("=") for item in items)
        listed["nodect"] += int(count)
        for name in each.keys() & {"ncpus", "ngpus"}:
            listed[name] = listed.get(name, 0) + int(count) * int(each[name])
        if size := re.fullmatch(r"(\d+)([kmg]?)b", each.get("mem", "")):
            size = int(size[1]) << 10 * " kmg".index(size[2] or " ")
            own["_memory"] = own.get("_memory", 0) + int(count) * size
            listed["mem"] = each["mem"] if listed["nodect"] == 1 else f"{own['_memory'] >> 10}kb"
    if "walltime" in given:
        parts = map(int, reversed(given["walltime"].split(":")))
        own["_walltime"] = n = sum(part * 60**power for power, part in enumerate(parts))
        listed["walltime"] = f"{n // 3600:02}:{n // 60 % 60:02}:{n % 60:02}"
    return {f"Resource_List.{name}": listed[name] for name in sorted(listed)} | own


def _admit(server, job, count):
    if (queue := QUEUES.get(job["queue"])) is None:
        raise Refusal("Unknown queue", 170)
    if "enabled" in queue:
        raise Refusal("Queue is not enabled", 173)
    if "resources_max.walltime" in queue and job.get("_walltime", 0) > 60:
        raise Refusal("Job violates queue and/or server resource limits", 188)
    there = (each for each in server.jobs.values() if each["queue"] == job["queue"])
    if "max_queued" in queue and count + sum(each["job_state"] != "F" for each in there) > 1:
        raise Refusal("would exceed queue generic's per-user limit", 38)
