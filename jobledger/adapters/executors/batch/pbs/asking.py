"""What a site's directives and a job's own `#PBS` lines ask for, beyond the job's totals."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from jobledger.adapters.executors.batch.scheduler import Request
from jobledger.adapters.formats.pbs.reader import Qsub, attributes_of
from jobledger.adapters.formats.scripts.header import Directive, read_header
from jobledger.adapters.formats.scripts.options import Option, split_options
from jobledger.adapters.formats.source import Source
from jobledger.domain.errors import BadInput
from jobledger.domain.resources.select import Nodes, Select

#: These are about qsub's own terminal, or output files and arrays that the executor now makes.
_IDLE = {"-z", "-C", "-R", "-i", "block"}
#: With one of these, the executor could not find the job, or it would not be the job asked for.
_RESERVED = {"-N", "-o", "-e", "-j", "-k", "-J", "-t", "-I", "-X", "-x", "-G", "-v", "-V", "-r"}


@dataclass
class Asked:
    """Where a thing is asked for twice, the later request holds."""

    #: Of `-l`, but for `select` and `nodes`. A name alone has None.
    resources: dict[str, str | None] = field(default_factory=dict)
    #: Of `-W`.
    attributes: dict[str, str | None] = field(default_factory=dict)
    #: The other options, by name. A flag has None.
    options: dict[str, str | None] = field(default_factory=dict)
    #: The script's own `select` or `nodes`.
    shape: Select | Nodes | None = None
    #: The site's, which only say what kind of node a job needs.
    kinds: list[Select | Nodes] = field(default_factory=list)
    #: Torque's `-L`, each of which adds to the others.
    tasks: list[str] = field(default_factory=list)

    def add(self, option: Option) -> None:
        if option.name in _RESERVED:
            raise BadInput(f"{option}: Jobledger decides this option of qsub, so remove it")
        if option.name == "-L":
            self.tasks.append(option.value)
        elif option.name in ("-l", "-W"):
            for name, value in attributes_of(option):
                self.set(option.name, name, value)
        elif option.name not in _IDLE:
            self.options[option.name] = None if option.written is None else option.value

    def set(self, kind: str, name: str, value: str | None) -> None:
        if kind == "-W":
            if name not in _IDLE:
                self.attributes[name] = value
        elif name in ("select", "nodes"):
            self.kinds.append(_shape(name, value))
        else:
            self.resources[name] = value


def read(request: Request) -> Asked:
    """Raises `BadInput`.

    A spec has only the totals of a script's chunks, so their shape is read from its text.
    """
    asked = Asked()
    for option in _options(Directive(0, text) for text in request.kept):
        asked.add(option)
    if request.script and request.script.dialect == "pbs":
        directives, _ = read_header(Source(request.script.name, request.script.text), "pbs")
        own = list(_options(directives))
        if asked.tasks:
            asked.tasks = [each.value for each in own if each.name == "-L"] or asked.tasks
        for option in own:
            for name, value in attributes_of(option) if option.name in ("-l", "-W") else ():
                if name in ("select", "nodes"):
                    asked.shape = _shape(name, value)
                elif name in ("procs", "group_list"):
                    asked.set(option.name, name, value)
        # The script's own is among the kept ones if it names more than amounts.
        asked.kinds = [each for each in asked.kinds if each != asked.shape]
    return asked


def _shape(name: str, text: str | None) -> Select | Nodes:
    return (Select if name == "select" else Nodes).parse(text or "")


def _options(directives: Iterable[Directive]) -> Iterator[Option]:
    for directive in directives:
        yield from split_options(directive, Qsub())
