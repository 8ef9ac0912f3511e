"""A request, as the arguments of qsub."""

import math

from jobledger.adapters.executors.batch.pbs import asking, shapes
from jobledger.adapters.executors.batch.pbs.asking import Asked
from jobledger.adapters.executors.batch.scheduler import Request
from jobledger.domain.errors import BadInput, Refused
from jobledger.domain.resources.amounts import Duration, Size
from jobledger.domain.resources.lists import quote
from jobledger.domain.site.events import Dialect

#: The job's own totals stand in for these.
_TOTALS = ("ncpus", "ngpus", "gpus", "mpiprocs", "ompthreads", "procs")
#: PBS Pro takes these only inside `select`, once there is one.
_OF_A_NODE = ("host", "vnode", "arch")


def arguments(request: Request, dialect: Dialect) -> list[str]:
    try:
        asked = asking.read(request)
        asked.resources |= {name: str(count) for name, count in request.resources.items()}
        if request.walltime:
            asked.resources["walltime"] = Duration(math.ceil(request.walltime) * 1000).canonical()
        if request.memory:
            asked.resources["mem"] = Size(request.memory).canonical()
        own = (_for_torque if dialect == "torque" else _for_pbs_pro)(request, asked)
    except BadInput as error:
        raise Refused(str(error)) from None
    given = {"-q": request.queue, "-A": request.account}
    asked.options |= {name: value for name, value in given.items() if value}

    words = ["-N", request.name, "-j", "oe", *own]
    for name, value in asked.options.items():
        words += [name] if value is None else [name, value]
    for kind, items in (("-l", asked.resources), ("-W", asked.attributes)):
        for name, value in items.items():
            if kind == "-W" or name not in _TOTALS:
                words += [kind, name if value is None else f"{name}={_value(value)}"]
    return words


def _for_pbs_pro(request: Request, asked: Asked) -> list[str]:
    if asked.tasks:
        raise BadInput(f"-L {asked.tasks[0]} is Torque's: write -l select= for this site")
    resources = asked.resources
    memory, virtual = (resources.pop(name, None) for name in ("mem", "vmem"))
    chunks = shapes.select(request, asked, Size.parse(memory) if memory else None)
    if virtual:
        chunks = shapes.spread(chunks, "vmem", Size.parse(virtual))
    of_a_node = {name: value for name in _OF_A_NODE if (value := resources.pop(name, None))}
    chunks = shapes.on_each(chunks, {**of_a_node})
    if chunks.count > 1 and shapes.is_scattered(request, asked):
        resources.setdefault("place", "scatter")
    if request.project:
        asked.options["-P"] = request.project

    # Without -f, a qsub in the background does the work, and may do it after this one is killed.
    asked.options["-f"] = None
    # With -k oed, the log is written in place where the node can, and not copied there afterwards.
    words = ["-k", "oed", "-l", f"select={chunks.canonical()}"]
    if not (array := request.array):
        return [*words, "-o", request.log, "-r", "y" if request.may_rerun else "n"]
    # It refuses an array that is not rerunnable. The wrapper keeps an attempt from running twice.
    indices = f"{array[0]}-{array[-1]}" + (f":{array.step}" if array.step > 1 else "")
    return [*words, "-o", f"{request.log}.^array_index^", "-r", "y", "-J", indices]


def _for_torque(request: Request, asked: Asked) -> list[str]:
    """Its `-P` names a user to run as, so the project stays in the ledger."""
    words = ["-o", request.log, "-r", "y" if request.may_rerun else "n"]
    if array := request.array:
        indices = f"{array[0]}-{array[-1]}" if array.step == 1 else ",".join(map(str, array))
        words += ["-t", indices]
    if asked.tasks:
        if not request.script or request.script.cpus != request.cpus:
            raise BadInput(f"-L {asked.tasks[0]} fixes the job's CPUs: change them there")
        if any("memory=" in each for each in asked.tasks):
            asked.resources.pop("mem", None)
        return [*words, *(word for each in asked.tasks for word in ("-L", each))]
    if shapes.is_anywhere(request, asked) and not (asked.shape or asked.kinds):
        return [*words, "-l", f"procs={request.cpus}"]
    return [*words, "-l", f"nodes={shapes.nodes(request, asked)}"]


def _value(text: str) -> str:
    """qsub splits at commas and blanks, but colons are part of many values."""
    return quote(text) if any(each in text for each in ", \t") else text
