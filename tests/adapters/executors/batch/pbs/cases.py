"""What was done to a real OpenPBS. `captured/NAME.json` has its answers to each case's `ask`s."""

import json
import time
from pathlib import Path

LONG = "#!/bin/bash\nsleep 600"
UNKNOWN = "9999990"
POLL = ("qstat", "-f", "-w", "-t", "-E")
HISTORY = ("qstat", "-x", "-f", "-w", "-E")
TOO_BIG = ("-l", "select=1:ncpus=99")
WHOLE_NODE = ("-l", "select=1:ncpus=16")
NEVER = "Can Never Run"

CASES = {}


def case(function):
    CASES[function.__name__] = function
    return function


def element(array, index):
    return array.replace("[]", f"[{index}]")


def running(pbs, script=LONG, *options):
    id = pbs.submit(script, *options)
    pbs.wait(id, job_state="R", comment="Job run at")
    # Time for its shell to start.
    time.sleep(0.5)
    return id


def ended(pbs, ask, *ids):
    for id in ids:
        pbs.wait(id, job_state="F")
    ask(*HISTORY, *ids)


@case
def exits(pbs, ask):
    ended(pbs, ask, *(pbs.submit(f"#!/bin/bash\n{c}") for c in ("true", "exit 3", "kill -9 $$")))


@case
def dependency_failed(pbs, ask):
    first = pbs.submit("sleep 1; exit 1")
    ended(pbs, ask, pbs.submit("true", "-W", f"depend=afterok:{first}"))


@case
def array_with_a_failed_element(pbs, ask):
    id = pbs.submit("exit $((PBS_ARRAY_INDEX == 1 ? 3 : 0))", "-J", "0-2", *WHOLE_NODE)
    pbs.wait(id, job_state="F")
    ask(*POLL, id)
    ask(*HISTORY, "-t", id)


@case
def element_deleted_while_queued(pbs, ask):
    id = pbs.submit("sleep 1.5", "-J", "0-2", *WHOLE_NODE)
    ask("qdel", element(id, 2))
    pbs.wait(id, job_state="F")
    ask(*HISTORY, *(element(id, index) for index in range(3)))


@case
def array_deleted_after_an_element_succeeded(pbs, ask):
    id = pbs.submit("sleep $((PBS_ARRAY_INDEX * 600))", "-J", "0-1")
    pbs.wait(element(id, 0), job_state="X")
    pbs.wait(element(id, 1), job_state="R", comment="Job run at")
    time.sleep(0.5)
    ask(*POLL, id)
    ask("qdel", id)
    pbs.wait(id, job_state="F")
    ask(*HISTORY, element(id, 0), element(id, 1))


@case
def over_its_walltime(pbs, ask):
    ended(pbs, ask, pbs.submit(LONG, "-l", "walltime=00:00:01"))


@case
def over_its_memory(pbs, ask):
    pbs.has_test_queues()
    script = "#!/bin/bash\nprintf -v a %80000000s; sleep 600; true"
    ended(pbs, ask, pbs.submit(script, "-l", "select=1:ncpus=1:mem=30mb"))


@case
def deleted(pbs, ask):
    ids = running(pbs), pbs.submit("true", "-h")
    ask("qdel", *ids)
    ended(pbs, ask, *ids)
    ask("qdel", UNKNOWN)
    ask("qdel", ids[0])


@case
def waiting(pbs, ask):
    big, array = pbs.submit("true", *TOO_BIG), pbs.submit("true", *TOO_BIG, "-J", "0-1")
    pbs.wait(array, comment=NEVER)
    ask(*POLL, big, array, pbs.submit("true", "-h"))


@case
def preempted(pbs, ask):
    id = running(pbs, "sleep 600", *WHOLE_NODE)
    pbs.preempt(id)
    ended(pbs, ask, id)


@case
def node_failed(pbs, ask):
    once, again = running(pbs, LONG, "-r", "n"), running(pbs)
    pbs.fail_node()
    pbs.wait(again, job_state="Q", comment="Not Running")
    ended(pbs, ask, once)
    ask(*POLL, again)
    pbs.mend_node()


@case
def server_down(pbs, ask):
    id = pbs.submit("true", "-h")
    with pbs.down():
        ask("qstat", "-f", "-F", "json", id)
        ask(*POLL, id)
        ask("qselect", "-x", "-N", "jl-none")
        ask("qsub", "-f")
        ask("qdel", id)
        ask("qstat", "--version")


@case
def unknown_id_among_several(pbs, ask):
    first, last = pbs.submit("true", "-h"), pbs.submit("true", "-h")
    ask("qstat", "-f", "-F", "json", first, UNKNOWN, last)
    ask("qstat", "-f", "-w", first, UNKNOWN, last)
    ask(*POLL, first, UNKNOWN, last)
    ask(*POLL, UNKNOWN)


@case
def odd_values(pbs, ask):
    odd = pbs.submit("true", "-h", "-A", f"caf\udce9\nJob Id: {UNKNOWN}.head\n    job_state = F")
    number = pbs.submit("true", "-h", "-N", "007", "-v", "X=007")
    ask("qstat", "-f", "-F", "json", "-E", odd, number)
    ask(*POLL, odd, number)


@case
def variables(pbs, ask):
    ask("qsub", "-f", "-h", "-v", "X=a,b")
    ask("qsub", "-f", "-h", "-v", "X=it's")
    ask(*POLL, pbs.submit("true", "-h", "-v", 'X=say "hi",Y=z'))


@case
def found_by_its_token(pbs, ask):
    name = f"jl-{time.time_ns()}"
    pbs.wait(pbs.submit("true", "-N", name, "-J", "0-1"), job_state="F")
    ask("qselect", "-N", name)
    ask("qselect", "-x", "-N", name)
    pbs.submit("true", "-N", name, "-h")
    for hours in (-1, 1):
        since = time.strftime("%Y%m%d%H%M.%S", time.localtime(time.time() + hours * 3600))
        ask("qselect", "-H", f"-tm.ge.{since}", "-N", name)


@case
def no_history(pbs, ask):
    pbs.keep_history(False)
    id = pbs.submit("true")
    array = pbs.submit("sleep $((PBS_ARRAY_INDEX / 2 * 600)); exit 3", "-J", "0-2")
    pbs.wait(id, job_state="gone")
    pbs.wait(element(array, 0), job_state="X")
    pbs.wait(element(array, 1), job_state="X")
    pbs.wait(element(array, 2), job_state="R", comment="Job run at")
    ask(*POLL, id, array)
    ask(*HISTORY, id)
    ask("qselect", "-x", "-N", "jl-none")


@case
def refusals(pbs, ask):
    pbs.has_test_queues()
    pbs.submit("true", "-h", "-q", "one")
    for options in (
        "-q nope", "-q closed", "-q one", "-q short -l walltime=100", "-l colour=red", "-J 0-0",
        "-J 0-1 -r n", "-J 0-10000", "-l select=1:ncpus=1 -l mem=1gb",
    ):  # fmt: skip
        ask("qsub", "-f", *options.split())


def captured(name):
    """Each answer has `argv`, `status`, and the lines of `stdout` and `stderr`."""
    return json.loads((Path(__file__).parent / "captured" / f"{name}.json").read_text())
