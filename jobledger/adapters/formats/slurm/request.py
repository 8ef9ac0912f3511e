"""Add up the nodes, tasks, CPUs, GPUs and memory that options ask for."""

import re

from jobledger.adapters.formats.scripts.draft import Draft
from jobledger.adapters.formats.scripts.options import Option
from jobledger.adapters.formats.slurm.values import parse_gpus, parse_gres, parse_memory
from jobledger.domain.errors import BadInput
from jobledger.domain.resources.value import parse_count

_COUNTS = {
    "--cpus-per-gpu",
    "--cpus-per-task",
    "--mincpus",
    "--ntasks",
    "--ntasks-per-gpu",
    "--ntasks-per-node",
}
#: These also choose hardware, which only Slurm can do.
_SOCKETS = {"--ntasks-per-socket", "--sockets-per-node"}
_GPUS = {"--gpus", "--gpus-per-node", "--gpus-per-socket", "--gpus-per-task"}
_MEMORY = {"--mem", "--mem-per-cpu", "--mem-per-gpu"}
REQUESTS = _COUNTS | _SOCKETS | _GPUS | _MEMORY | {"--nodes", "--gres", "--tres-per-task"}


class Request:
    """Where an option is repeated, the last one holds."""

    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._asked: dict[str, int] = {}
        self._memory: Option | None = None

    def add(self, option: Option) -> None:
        name, text = option.name, self._draft.text(option)
        whole = name not in _SOCKETS
        if name in _MEMORY:
            if self._memory and self._memory.name != name:
                raise BadInput(f"this cannot go with {self._memory.name}: keep one of them")
            self._memory = option
            self._asked[name] = parse_memory(text).bytes
            if not self._asked[name]:
                self._draft.warn(option, "that is all of a node's memory; here it sets no limit")
                whole = False
        elif name in _GPUS:
            self._asked[name] = parse_gpus(text)
            whole = text.isdigit()
        elif name == "--gres":
            self._asked[name] = parse_gres(text)
            whole = bool(re.fullmatch(r"gpu(:\d+)?", text))
        elif name == "--tres-per-task":
            for item in text.replace("=", ":").split(","):
                if item.startswith("cpu:"):
                    self._asked["--cpus-per-task"] = parse_count(item[4:], "cpu", 1)
                elif gpus := parse_gres(item):
                    self._asked["--gpus-per-task"] = gpus
            whole = bool(re.fullmatch(r"((cpu|gres/gpu)[=:]\d+,?)+", text))
        elif name == "--nodes":
            # Of a range or a list of sizes, the smallest will do.
            sizes = re.split("[-,]", re.sub(r"(?<=\d):\d+$", "", text))
            self._asked[name] = min(parse_count(size, "the number of nodes", 1) for size in sizes)
            whole = len(set(sizes)) == 1
        else:
            self._asked[name] = parse_count(text, "the count", 1)
        if not whole:
            self._draft.keep(option)

    def settle(self, *, overcommit: bool) -> None:
        """Write the totals into the draft."""
        asked = self._asked.get
        sockets = asked("--sockets-per-node", 1)
        per_node = asked("--ntasks-per-node") or asked("--sockets-per-node", 0) * asked(
            "--ntasks-per-socket", 0
        )
        tasks = asked("--ntasks", 0)
        nodes = asked("--nodes") or (-(-tasks // per_node) if tasks and per_node else 1)
        nodes = min(nodes, tasks or nodes)
        gpus_per_node = max(
            asked("--gres", 0), asked("--gpus-per-node", 0), asked("--gpus-per-socket", 0) * sockets
        )
        gpus = asked("--gpus") or nodes * gpus_per_node
        per_task, per_gpu = asked("--gpus-per-task", 0), asked("--ntasks-per-gpu", 0)
        tasks = (
            tasks
            or nodes * per_node
            or gpus * per_gpu
            or (asked("--gpus", 0) // per_task if per_task else 0)
            or nodes
        )
        gpus = gpus or tasks * per_task or (-(-tasks // per_gpu) if per_gpu else 0)
        cpus = max(
            (nodes if overcommit else tasks) * asked("--cpus-per-task", 1),
            gpus * asked("--cpus-per-gpu", 0),
            nodes * asked("--mincpus", 0),
        )
        memory = None
        if option := self._memory:
            times = {"--mem": nodes, "--mem-per-cpu": cpus, "--mem-per-gpu": gpus}[option.name]
            memory = self._asked[option.name] * times
            if not times:
                self._draft.warn(option, "the job asks for no GPU, so this sets no limit")
        self._draft.allocate(
            cpus, memory, gpus, nodes=nodes, tasks=tasks, cpus_per_task=asked("--cpus-per-task")
        )
