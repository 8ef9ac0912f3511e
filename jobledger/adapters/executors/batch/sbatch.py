"""A request in sbatch's words."""

import re
from collections.abc import Iterator
from functools import lru_cache
from math import ceil

from jobledger.adapters.executors.batch.scheduler import Request
from jobledger.adapters.executors.local.dialects.script import Layout, layout
from jobledger.adapters.formats.scripts.draft import Draft
from jobledger.adapters.formats.scripts.header import Directive
from jobledger.adapters.formats.scripts.options import Option, split_options
from jobledger.adapters.formats.slurm import request as amounts
from jobledger.adapters.formats.slurm.sbatch import Sbatch
from jobledger.adapters.formats.source import Source
from jobledger.domain.errors import BadInput, Refused

_MIB = 1 << 20
_GPUS = re.compile(r"--(gres|gpus.*)")
#: They only change what sbatch prints.
_IDLE = ("--parsable", "--quiet", "--verbose")
_IMPOSSIBLE = {
    "--clusters": "add a site for that cluster, and send the job there",
    "--wait": "use `jobledger wait`",
    "--array": "give the job an array",
    "--wrap": "give the job a command",
    "--test-only": "use `submit --dry-run`",
}


def arguments(request: Request) -> list[str]:
    """Of an option that is given twice sbatch takes the last, so the job's own come last."""
    script, array, kept = request.script, request.array, list(_kept(request))
    licences = ",".join(f"{name}:{count}" for name, count in request.resources.items())
    said: dict[str, object] = {
        "job-name": request.name,
        "chdir": request.log.rpartition("/")[0],
        "output": request.log + (".%a" if array else ""),
        "open-mode": "append",
        "export": "ALL",
        "array": array and f"{array[0]}-{array[-1]}:{array.step}",
        "time": request.walltime and ceil(request.walltime / 60),
        "partition": request.queue,
        "account": request.account,
        "licenses": None if any(each.name == "--licenses" for each in kept) else licences,
    }
    if script and script.signal and script.signal_target == "steps":
        said["signal"] = f"{script.signal}@{script.signal_lead}"
    written = _written(script.text) if script and script.dialect == "slurm" else None
    theirs = {str(option) for option in written[0]} if written else ()
    return [
        *(_word(option) for option in kept if str(option) not in theirs),
        *_amounts(request, *(written or ((), None))),
        *(f"--{name}={value}" for name, value in said.items() if value),
        *(() if request.may_rerun else ["--no-requeue"]),
    ]


def _kept(request: Request) -> Iterator[Option]:
    for text in request.kept:
        try:
            options = list(split_options(Directive(0, text), Sbatch()))
        except BadInput as error:
            raise Refused(f"cannot pass {text!r} to sbatch: {error}") from None
        for option in options:
            if option.name in _IMPOSSIBLE:
                raise Refused(f"{option} cannot be passed to sbatch: {_IMPOSSIBLE[option.name]}")
            if option.name not in _IDLE:
                yield option


@lru_cache(maxsize=64)
def _written(text: str) -> tuple[tuple[Option, ...], tuple[int, int | None, int]] | None:
    """A script's own options for resources, and the CPUs, memory and GPUs that they come to."""
    if not text:
        return None
    draft = Draft(Source("the script", text), "slurm")
    options, request = draft.options(Sbatch()), amounts.Request(draft)
    own = tuple(option for option in options if option.name in amounts.REQUESTS)
    for option in own:
        request.add(option)
    request.settle(overcommit=any(option.name == "--overcommit" for option in options))
    return own, (draft.spec["cpus"], draft.spec["memory"], draft.spec["gpus"])


def _amounts(
    request: Request, written: tuple[Option, ...], totals: tuple[int, int | None, int] | None
) -> list[str]:
    """As the script wrote them, which says more than totals do, unless the job has others."""
    cpus, memory, gpus = request.cpus, request.memory, request.gpus
    if totals == (cpus, memory, gpus):
        return list(map(_word, written))
    nodes, tasks, _ = layout(request.script, cpus) if request.script else Layout(1, 1, None)
    each = ceil(cpus / tasks)
    words = [f"--ntasks={tasks}", f"--cpus-per-task={each}"]
    # A script that only counts its tasks leaves the number of nodes to Slurm.
    is_spread = bool(totals) and nodes == 1 < tasks and all(o.name != "--nodes" for o in written)
    if not is_spread:
        words.append(f"--nodes={nodes}")
    if memory:
        name, shares = ("mem-per-cpu", tasks * each) if is_spread else ("mem", nodes)
        words.append(f"--{name}={ceil(memory / shares / _MIB)}M")
    by_job = [o for o in written if _GPUS.fullmatch(o.name) and o.name != "--gpus-per-task"]
    if totals and totals[2] == gpus and by_job:
        words += map(_word, by_job)
    elif gpus:
        words.append(f"--gpus={gpus}" if is_spread else f"--gres=gpu:{ceil(gpus / nodes)}")
    return words


def _word(option: Option) -> str:
    return option.name if option.written is None else f"{option.name}={option.value}"
