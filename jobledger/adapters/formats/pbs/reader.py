"""Read the options of qsub from a script."""

import os
import re
import shlex

from msgspec.structs import replace

from jobledger.adapters.formats.pbs.request import Request
from jobledger.adapters.formats.scripts.dependencies import dependencies
from jobledger.adapters.formats.scripts.draft import Draft
from jobledger.adapters.formats.scripts.header import shebang, sureness
from jobledger.adapters.formats.scripts.options import Option
from jobledger.adapters.formats.scripts.start_time import qsub_time
from jobledger.adapters.formats.source import Format, Reading, Source
from jobledger.domain.errors import BadInput
from jobledger.domain.job.spec import Array
from jobledger.domain.resources.lists import VariableList, quote, split
from jobledger.domain.resources.value import parse_count

DEFAULT_SHELL = "/bin/bash"

_WITH_VALUE = "aAbcCdDeFijJkKlLmMNopPqrRStTuvwW"
_FLAGS = "EfGhInVxXz"
_TORQUE_ONLY = {"-d", "-F", "-L", "-t", "-w"}
_TEXTS = {"-N": "name", "-A": "account", "-P": "project", "-q": "queue", "-d": "chdir"}
_STREAMS = {"o": "stdout", "e": "stderr"}

_INTERACTIVE = "an interactive job is not supported: remove the option to run it as a batch job"
_HOOK = "a prologue or epilogue is not supported: call it from the script"
_STAGING = "staging is not supported: copy the files in the script, or use --input and --output"
_REFUSED = {
    **dict.fromkeys(("-I", "-X", "-x", "-G", "interactive"), _INTERACTIVE),
    **dict.fromkeys(("-T", "prologue", "epilogue"), _HOOK),
    **dict.fromkeys(("stagein", "stageout"), _STAGING),
    "-D": "a job cannot have a root directory of its own: start a container from the script",
    "signal": "a signal before the walltime is not supported: use timeout --signal in the script",
}


class Qsub:
    eager_comments = False

    def resolve(self, spelling: str) -> tuple[str, bool]:
        if len(spelling) != 2 or spelling[1] not in _WITH_VALUE + _FLAGS:
            raise BadInput(f"{spelling} is not an option of qsub: correct it, or remove it")
        return spelling, spelling[1] in _WITH_VALUE


class _Reader:
    def __init__(self, source: Source) -> None:
        self.draft = Draft(source, "pbs")
        self.request = Request(self.draft)
        self.shell: Option | None = None
        self.arguments: tuple[str, ...] = ()
        self.throttle: int | None = None
        self.umask: Option | None = None

    def read(self) -> Reading:
        draft = self.draft
        options = draft.options(Qsub())
        for option in options:
            with draft.reading(option):
                self._option(option)
        self.request.settle()
        names = {option.name for option in options} | self.request.names
        if names & (_TORQUE_ONLY | {"nodes", "procs"}) and not names & {"-J", "select"}:
            draft.script |= {"torque": True, "cpus_per_task": None}
        if self.umask:
            with draft.reading(self.umask):
                mask = self.umask.value.partition("=")[2]
                draft.script["umask"] = _umask(mask, bool(draft.script.get("torque")))
        if self.throttle and "array" in draft.spec:
            draft.spec["array"] = replace(draft.spec["array"], throttle=self.throttle)
        return draft.finish(self._interpreter(), self.arguments)

    def _option(self, option: Option) -> None:
        draft, value = self.draft, option.value
        match option.name:
            case name if name in _REFUSED:
                raise BadInput(_REFUSED[name])
            case name if name in _TEXTS:
                draft.spec[_TEXTS[name]] = draft.text(option, expanded=name == "-d")
            case "-o" | "-e":
                draft.spec[_STREAMS[option.name[1]]] = draft.text(option, expanded=True)
            case "-l" | "-W":
                for name, text in attributes_of(option):
                    written = name if text is None else f"{name}={_as_written(text)}"
                    self._attribute(option._replace(written=written), name, text or "")
            case "-L":
                self.request.add_tasks(option)
            case "-J" | "-t":
                draft.spec["array"] = Array.parse(draft.text(option))
            case "-a":
                draft.spec["start_after"] = qsub_time(value)
            case "-h":
                draft.spec["hold"] = True
            case "-p":
                if not re.fullmatch(r"[+-]?[0-9]{1,4}", value) or not -1024 <= int(value) < 1024:
                    raise BadInput("a priority is a whole number from -1024 to 1023")
                draft.spec["priority"] = int(value)
            case "-r":
                draft.spec["never_twice"] = _choice(value.lower(), "y", "n") == "n"
            case "-j":
                draft.script["join"] = _STREAMS.get(_choice(value, "oe", "eo", "n")[0])
            case "-k":
                if not re.fullmatch(r"n|[oed]{1,3}", value):
                    raise BadInput("write n, or any of o, e and d")
                # With d, the files are written straight to where -o and -e say.
                streams = (stream for letter, stream in _STREAMS.items() if letter in value)
                draft.script["left_at_home"] = () if "d" in value else tuple(streams)
            case "-S":
                draft.text(option)
                self.shell = option
            case "-F":
                try:
                    self.arguments = tuple(shlex.split(draft.text(option)))
                except ValueError:
                    raise BadInput("a quote among the arguments is not closed: close it") from None
            case "-v":
                draft.export(option, VariableList.parse(option.written or ""))
            case "-V":
                draft.inherit("*")
            case "-w":
                draft.export(option, VariableList((("PBS_O_WORKDIR", draft.text(option)),)))
            case _:
                draft.keep(option)

    def _attribute(self, option: Option, name: str, value: str) -> None:
        draft = self.draft
        match name:
            case "interactive" if value.lower() == "false":
                pass
            case _ if name in _REFUSED:
                raise BadInput(_REFUSED[name])
            case "depend":
                for part in value.split(","):
                    kind, *ids = part.strip().split(":")
                    # Torque has kinds of its own for whole arrays.
                    kind = "after" if kind == "afterstartarray" else kind.removesuffix("array")
                    draft.spec["after"] = draft.spec.get("after", ()) + dependencies(kind, ids)
            case "group_list":
                draft.spec["group"] = _for_any_host(draft.text(option).partition("=")[2])
            case "max_run_subjobs":
                self.throttle = parse_count(value, name, 1)
            case "sandbox":
                draft.spec["fresh_directory"] = _choice(value.upper(), "PRIVATE", "HOME") != "HOME"
            case "umask":
                self.umask = option
            case "wd" if value.lower() in ("", "true"):
                draft.spec["chdir"] = "."
            case _ if option.name == "-l":
                self.request.add(option, name, value)
            case _:
                draft.keep(option)

    def _interpreter(self) -> tuple[str, ...]:
        """PBS has the `-S` shell start the script, so a `#!` line has the last word."""
        named = shebang(self.draft.source)
        if not self.shell:
            return named or (DEFAULT_SHELL,)
        with self.draft.reading(self.shell):
            shell = _for_any_host(self.shell.value)
        # Where such scripts come from, sh is bash; here it may be less.
        if not named or os.path.basename(named[0]) == "sh":
            return (shell, *named[1:])
        if os.path.basename(shell) not in map(os.path.basename, named):
            self.draft.warn(
                self.shell, f"the #! line decides, so {' '.join(named)} runs the script"
            )
        return named


def attributes_of(option: Option, is_whole: bool = True) -> list[tuple[str, str | None]]:
    """The items of `-l` or `-W`. A comma also goes on with a list of dependencies or groups."""
    items: list[str] = []
    written = option.written or ""
    for item in split(written, ","):
        goes_on = option.name == "-W" or not re.fullmatch(r"[A-Za-z_]\w*", item)
        if items and item and "=" not in item and "=" in items[-1] and goes_on:
            items[-1] += "\\," + item
        else:
            items.append(item)
    # Quotes around the whole argument are the shell's kind: they group nothing inside it.
    if len(items) == 1 and written[:1] in ("'", '"') and written[-1] == written[0] and is_whole:
        return attributes_of(option._replace(written=written[1:-1]), is_whole=False)
    if not any(items):
        raise BadInput("the value is blank: fill it in, or remove the option")
    return list(VariableList.parse(",".join(items)).items)


def _umask(text: str, is_torque: bool) -> int:
    """Torque reads a mask with no leading zero as decimal, and PBS Pro reads any as octal."""
    if is_torque and re.fullmatch(r"[1-9][0-9]{0,2}", text) and int(text) <= 0o777:
        return int(text)
    if not re.fullmatch(r"0?[0-7]{1,3}", text):
        raise BadInput("write the mask in octal, such as 022")
    return int(text, 8)


def _as_written(text: str) -> str:
    return quote(text) if re.search(r"""[\s\\,'"]""", text) else text


def _for_any_host(text: str) -> str:
    """From `a@host,b`, the entry with no host, or else the first."""
    if chosen := min(text.split(","), key=lambda entry: "@" in entry).partition("@")[0]:
        return chosen
    raise BadInput("the value is blank: fill it in, or remove the option")


def _choice(value: str, *choices: str) -> str:
    if value not in choices:
        raise BadInput(f"write one of {', '.join(choices)}")
    return value


FORMAT = Format(lambda source: sureness(source, "pbs"), lambda source: _Reader(source).read())
