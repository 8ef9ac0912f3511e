"""Read the options of sbatch from a script."""

import re
import signal

from jobledger.adapters.formats.scripts.dependencies import dependencies
from jobledger.adapters.formats.scripts.draft import Draft
from jobledger.adapters.formats.scripts.header import shebang, sureness
from jobledger.adapters.formats.scripts.options import Option
from jobledger.adapters.formats.scripts.start_time import sbatch_time
from jobledger.adapters.formats.slurm.request import REQUESTS, Request
from jobledger.adapters.formats.slurm.sbatch import Sbatch
from jobledger.adapters.formats.slurm.values import parse_time_limit
from jobledger.adapters.formats.source import Format, Reading, Source
from jobledger.domain.capacity import resource_name_problem
from jobledger.domain.errors import BadInput
from jobledger.domain.job.spec import Array, Dependency
from jobledger.domain.resources.lists import VariableList
from jobledger.domain.resources.value import parse_count

_TEXTS = {
    "--account": "account",
    "--chdir": "chdir",
    "--error": "stderr",
    "--input": "stdin",
    "--job-name": "name",
    "--output": "stdout",
    "--partition": "queue",
}
_SWITCHES = {
    "--hold": ("hold", True),
    "--no-requeue": ("never_twice", True),
    "--requeue": ("never_twice", False),
}
_REFUSED = {
    "--bb": "burst buffers are not supported: copy the files in the script",
    "--bbf": "burst buffers are not supported: copy the files in the script",
    "--export-file": "this is not supported: use --export, or source the file in the script",
    "--external": "such a job runs no script: remove the option",
    "--gid": "a job runs in its worker's group: remove the option",
    "--uid": "a job runs as its worker's user: remove the option",
    "--test-only": "with this nothing would run: remove it, and use submit --dry-run",
    "--wrap": "a script cannot also wrap a command: use jobledger submit -- COMMAND",
    "--x11": "a batch job has no display: remove the option",
    **dict.fromkeys(("--help", "--usage", "--version"), "with this nothing would run: remove it"),
}
#: Slurm's own option, and those of the Pyxis, Shifter and uenv plug-ins.
_CONTAINER = re.compile(r"--(container.*|image|uenv)")
_DEFAULT_SIGNAL_LEAD = 60
_DEFAULT_NICE = "100"


class _Reader:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.draft = Draft(source, "slurm")
        self.request = Request(self.draft)

    def read(self) -> Reading:
        draft = self.draft
        if found := re.search(r"(?im)^#SBATCH[ \t]+(hetjob|packjob)\b", self.source.text):
            raise self.source.error(
                self._line(found),
                f"a heterogeneous job ({found[1]}) is not supported: submit each component as a "
                "job of its own",
            )
        draft.inherit("*")
        options = draft.options(Sbatch())
        for option in options:
            with draft.reading(option):
                self._option(option)
        if not (interpreter := shebang(self.source)):
            raise self.source.error(
                1, "sbatch needs an interpreter: start the file with #!/bin/bash"
            )
        last = {option.name: option for option in options}
        self.request.settle(overcommit="--overcommit" in last)
        if "--signal" in last and not draft.spec.get("walltime"):
            draft.warn(last["--signal"], "it is sent only if the job has a time limit")
        srun = re.search(r"(?m)^[^#\n]*?\bsrun\b", self.source.text)
        if srun and draft.script["tasks"] > 1:
            draft.warn_at(
                self._line(srun),
                "on the local site, srun starts each task as a separate process of this machine, "
                "with no MPI between them: start an MPI program with mpirun",
            )
        return draft.finish(interpreter)

    def _line(self, found: re.Match[str]) -> int:
        return self.source.text.count("\n", 0, found.start()) + 1

    def _option(self, option: Option) -> None:
        draft, value = self.draft, option.value
        match option.name:
            case name if name in _REFUSED:
                raise BadInput(_REFUSED[name])
            case name if _CONTAINER.fullmatch(name):
                raise BadInput("containers are not supported: start one from the script")
            case name if name in REQUESTS:
                self.request.add(option)
            case name if name in _TEXTS:
                draft.spec[_TEXTS[name]] = draft.text(option)
            case "--requeue" if value.lower() == "expedite":
                draft.spec["never_twice"] = False
                draft.warn(option, "the ledger retries the job, and a retry keeps its priority")
            case name if name in _SWITCHES:
                if option.written is not None:
                    raise BadInput("this option takes no value: remove it")
                field, on = _SWITCHES[name]
                draft.spec[field] = on
            case "--time":
                limit = parse_time_limit(draft.text(option))
                draft.spec["walltime"] = limit.seconds if limit else None
            case "--array":
                # Slurm's manual omits these forms, but people write them: [1-4], and %0 for all.
                indices = re.sub(r"^\[(.*)\]", r"\1", draft.text(option))
                draft.spec["array"] = Array.parse(indices.removesuffix("%0"))
            case "--begin":
                draft.spec["start_after"] = sbatch_time(draft.text(option))
            case "--dependency":
                self._dependency(value)
            case "--export":
                self._export(option)
            case "--licenses":
                self._licenses(option)
            case "--nice":
                draft.spec["priority"] = -_integer(value or _DEFAULT_NICE)
            case "--priority" if value.upper() != "TOP":
                draft.spec["priority"] = _integer(value)
            case "--open-mode":
                if not value or not ("append".startswith(value) or "truncate".startswith(value)):
                    raise BadInput("write append or truncate")
                draft.script["append"] = value[0] == "a"
            case "--signal":
                self._signal(value)
            case _:
                draft.keep(option)

    def _dependency(self, text: str) -> None:
        if "?" in text:
            raise BadInput("alternatives with ? are not supported: name jobs that must all be met")
        if "+" in text:
            raise BadInput("a delay with + is not supported: remove it, or sleep in the script")
        parts = list(filter(None, text.split(",")))
        after: list[Dependency] = []
        for part in parts:
            if part != "singleton":
                kind, *ids = (f"afterany:{part}" if part[0].isdigit() else part).split(":")
                ids = [re.sub(r"_(\d+)$", r"[\1]", id.removesuffix("_*")) for id in ids]
                after += dependencies(kind, ids)
        self.draft.spec |= {"after": tuple(after), "singleton": "singleton" in parts}

    def _export(self, option: Option) -> None:
        draft = self.draft
        draft.text(option, expanded=True)
        draft.spec |= {"env": {}, "inherit_env": {}}
        for name, value in VariableList.parse(option.written or "").items:
            if value is None and name.upper() == "ALL":
                draft.inherit("*")
            elif value is not None or name.upper() not in ("NONE", "NIL"):
                draft.export(option, VariableList(((name, value),)))

    def _licenses(self, option: Option) -> None:
        text, amounts = self.draft.text(option), dict[str, int]()
        # With |, any one will do, which a job cannot say here.
        is_whole = "|" not in text and "@" not in text
        for item in filter(None, text.split(",")) if "|" not in text else ():
            licence, is_counted, count = item.replace("*", ":").partition(":")
            amount = parse_count(count, "a licence's count") if is_counted else 1
            if resource_name_problem(name := licence.partition("@")[0]):
                is_whole = False
            else:
                amounts[name] = amounts.get(name, 0) + amount
        self.draft.spec["resources"] = amounts or None
        if not is_whole:
            self.draft.keep(option)

    def _signal(self, text: str) -> None:
        found = re.fullmatch(r"(?:([RB]{1,2}):)?(?:SIG)?(\w+)(?:@([0-9]{1,5}))?", text.upper())
        names = {name[3:]: number for name, number in signal.Signals.__members__.items()}
        names |= {str(number.value): number for number in signal.Signals}
        if not found or found[2] not in names:
            raise BadInput("write [B:]SIGNAL[@SECONDS], such as B:USR1@90")
        self.draft.script |= {
            "signal": names[found[2]].name[3:],
            "signal_lead": int(found[3] or _DEFAULT_SIGNAL_LEAD),
            "signal_target": "script" if "B" in (found[1] or "") else "steps",
        }


def _integer(text: str) -> int:
    if not re.fullmatch(r"[+-]?[0-9]{1,9}", text):
        raise BadInput("write a whole number, of nine digits at most")
    return int(text)


FORMAT = Format(lambda source: sureness(source, "slurm"), lambda source: _Reader(source).read())
