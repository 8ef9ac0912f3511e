"""The requests and answers of this part of the port."""

from msgspec import Raw, Struct

from jobledger.domain.job.work import Placement
from jobledger.domain.ledger import Context
from jobledger.domain.pipeline.definition import Definition, Value
from jobledger.domain.pipeline.events import Approval
from jobledger.domain.pipeline.state import Model, Run, Stage
from jobledger.engine.messages import LocalFiles, Reason


class Kickoff(Struct, frozen=True):
    definition: Definition
    context: Context
    parameters: dict[str, Value] = {}
    placement: Placement = Placement()
    #: By a step's place in the definition.
    files: dict[int, LocalFiles] = {}
    #: The submitter's variables, if any step inherits some.
    environment: dict[str, str] = {}
    key: str | None = None


class Redo(Struct, frozen=True, omit_defaults=True):
    pipeline: int
    user: str
    #: A step to run again although it succeeded, with all that follow from it.
    start: str | None = None
    reason: str | None = None
    #: What takes the place of the variables that went when it ended.
    environment: dict[str, str] = {}


class Review(Struct, frozen=True, omit_defaults=True):
    group: str
    version: int
    approval: Approval
    user: str
    reason: str | None = None


class Status(Struct, frozen=True):
    run: Run
    #: The moment that it is of.
    at: int
    counts: dict[str, int]
    #: What one of its running steps waits for, if its job has not begun.
    reasons: list[Reason] = []


class Node(Struct, frozen=True, gc=False):
    stage: Stage
    #: The numbers of the steps that it needs.
    needs: tuple[int, ...]


class Source(Struct, frozen=True):
    """A step that a model came from, as it stood when the model was registered."""

    node: Node
    #: JSON: what its references came to.
    values: Raw


class Lineage(Struct, frozen=True):
    model: Model
    run: Run
    sources: list[Source]
