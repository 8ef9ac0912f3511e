"""qstat, qselect, qdel and pbsnodes, and the entry point of every command."""

import json
import os
import pwd
import sys
import time
from getopt import getopt

from tests.adapters.executors.batch.pbs.fake.qsub import qsub
from tests.adapters.executors.batch.pbs.fake.state import CAPACITY, HOST, QUEUES, opened

VERSION = "23.06.06"
_TIMES = ("ctime", "mtime", "qtime", "stime", "obittime")
_TEXTS = ("Job_Name", "Account_Name", "project")
_NO_HISTORY = "PBS is not configured to maintain job history"


def main(directory, name, *argv):
    sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    with open(f"{directory}/calls", "a") as calls:
        print(json.dumps([name, *argv]), file=calls)
    if argv == ("--version",):
        print(f"pbs_version = {VERSION}")
        return 0
    with opened(directory) as server:
        if server.settings.get("is_down"):
            return _down(name, argv)
        return COMMANDS[name](server, *argv)


def qstat(server, *argv):
    pairs, ids = getopt(argv, "BEfF:Qtu:wx")
    options = dict(pairs)
    if "-B" in options:
        history = {"job_history_enable": str(server.settings["history"])}
        said = {"server_state": "Active", "server_host": HOST, "max_array_size": 10000} | history
        return _print(f"Server: {HOST}", said)
    if "-Q" in options:
        for name, limits in QUEUES.items():
            _print(f"Queue: {name}", {"queue_type": "Execution", "enabled": "True"} | limits)
        return 0
    if "-x" in options and not server.settings["history"]:
        return _complain(f"qstat: {_NO_HISTORY} {f'{_id(ids[-1])}.{HOST}' if ids else ''}", 0)
    found, status = _chosen(server, [_id(id) for id in ids], options)
    jobs = {f"{id}.{HOST}": _attributes(server.shown(id)) for id in found}
    if "-F" in options:
        _json(jobs)
    else:
        for id, job in jobs.items():
            if "-w" in options:
                job = {name: value.replace("\n", "\\n") for name, value in job.items()}
            _print(f"Job Id: {id}", job)
    return status


def qselect(server, *argv):
    options = dict(getopt(argv, "HN:t:u:x")[0])
    since = options.pop("-t", "m.ge.197001020000.00").removeprefix("m.ge.")
    since = time.mktime(time.strptime(since, "%Y%m%d%H%M.%S"))
    if "-H" in options:
        options["-x"] = ""
    if "-x" in options and not server.settings["history"]:
        return _complain(f"qselect: {_NO_HISTORY}", 0)
    for id in _chosen(server, [], options)[0]:
        job = server.jobs[id]
        if "-H" in options and job["job_state"] != "F":
            continue
        if job["Job_Name"] == options.get("-N", job["Job_Name"]) and job["mtime"] >= since:
            print(f"{id}.{HOST}")
    return 0


def qdel(server, *ids):
    status = 0
    for id in map(_id, ids):
        if id not in server.jobs:
            status = _complain(f"qdel: Unknown Job Id {id}.{HOST}", 153)
        elif server.jobs[id]["job_state"] in "FX":
            status = _complain(f"qdel: Job has finished {id}.{HOST}", 35)
        else:
            server.delete(id, pwd.getpwuid(os.getuid()).pw_name)
    server.schedule()
    return status


def pbsnodes(server, *argv):
    state = "state-unknown,down" if server.settings.get("node_is_down") else "free"
    available = {"mem": "8gb", **CAPACITY}
    if "-F" in argv:
        node = {"Mom": HOST, "state": state, "resources_available": available}
        print(json.dumps(_preamble() | {"nodes": {HOST: node}}, indent="\t"))
        return 0
    listed = {f"resources_available.{name}": value for name, value in available.items()}
    return _print(HOST, {"Mom": HOST, "ntype": "PBS", "state": state} | listed, 5)


COMMANDS = {each.__name__: each for each in (qsub, qstat, qselect, qdel, pbsnodes)}


def _chosen(server, ids, options):
    """The ids to list, and the exit status."""

    def is_listed(id):
        return "-x" in options or server.jobs[id]["job_state"] != "F"

    if not ids:
        owner = options.get("-u", "")
        return [
            id
            for id, job in server.jobs.items()
            if is_listed(id) and ("-t" in options or "array_id" not in job)
            if not owner or job["Job_Owner"] == f"{owner}@{HOST}"
        ], 0
    found, complaints = [], []
    for id in sorted(ids, key=lambda id: int(id.split("[")[0])) if "-E" in options else ids:
        if id not in server.jobs:
            complaints.append((f"qstat: Unknown Job Id {id}.{HOST}", 153))
        elif not is_listed(id):
            said = "Job has finished, use -x or -H to obtain historical job information"
            complaints.append((f"qstat: {id}.{HOST} {said}", 35))
        elif not (found and "-F" in options and "-E" not in options):
            found += [id, *(server.elements(id) if "-t" in options and "[]" in id else ())]
    if "-E" in options:
        complaints = [] if found else complaints[-1:]
    return found, [0, *(_complain(*each) for each in complaints)][-1]


def _attributes(job):
    return {
        name: time.ctime(value) if name in _TIMES else str(value)
        for name, value in job.items()
        if not name.startswith("_")
    }


def _json(jobs):
    """Bytes go out as they came in, and what looks like a number becomes one."""
    trees = {}
    for id, job in jobs.items():
        for name, text in job.items():
            outer, _, inner = name.rpartition(".")
            tree = trees.setdefault(id, {})
            if name == "Variable_List":
                pairs = (item.split("=", 1) for item in text.split(","))
                tree[name] = {key: _guessed(value) for key, value in pairs}
            else:
                within = tree.setdefault(outer, {}) if outer else tree
                within[inner] = text if name in _TEXTS else _guessed(text)
    whole = _preamble() | ({"Jobs": trees} if trees else {})
    print(json.dumps(whole, indent="\t", ensure_ascii=False))


def _guessed(text):
    return int(text) if text.removeprefix("-").isdigit() else text


def _preamble():
    return {"timestamp": int(time.time()), "pbs_version": VERSION, "pbs_server": HOST}


def _print(heading, attributes, indent=4):
    print(heading, *(f"{'':{indent}}{k} = {v}" for k, v in attributes.items()), "", sep="\n")
    return 0


def _down(name, argv):
    if "-F" in argv and name == "qstat":
        _json({})
    status = {"qstat": 255, "qselect": 162, "qsub": 162, "qdel": 162}.get(name, 1)
    said = f"Connection refused\n{name}: cannot connect to server {HOST} (errno=15010)"
    if name == "qdel":
        said = f"Connection refused\nCouldn't connect to cluster: {HOST}"
    return _complain(said, status)


def _complain(words, status):
    print(words, file=sys.stderr)
    return status


def _id(text):
    return text.partition(".")[0]
