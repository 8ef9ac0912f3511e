"""The builder's steps. Their attributes are references, and using one makes a dependency."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Generic, TypeVar

from jobledger.domain.pipeline.definition import Branch
from jobledger.domain.pipeline.references import Key
from jobledger.pipeline.values import Document, Reference

R = TypeVar("R")


class Named(Generic[R]):
    """A step's property files or outputs."""

    __iter__ = None

    def __init__(self, kind: Callable[..., R], *path: Key) -> None:
        self._kind, self._path = kind, path

    def __getitem__(self, name: str) -> R:
        return self._kind(*self._path, name)


class Step:
    def __init__(self, name: str) -> None:
        self.name = name


class JobStep(Step):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        #: What its function returned.
        self.result = Document("steps", name, "result")
        self.job_id = Reference[str]("steps", name, "job_id")
        self.files = Named(Document, "steps", name, "files")


class TuningStep(Step):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.experiment_id = Reference[int]("steps", name, "experiment_id")
        self.best_number = Reference[int]("steps", name, "best", "number")
        self.best_value = Reference[float]("steps", name, "best", "value")
        self.best_parameters = Document("steps", name, "best", "parameters")


class ConditionStep(Step):
    def __init__(self, name: str, inside: Callable[[Branch], AbstractContextManager[None]]) -> None:
        super().__init__(name)
        self._inside = inside
        self.outcome = Reference[bool]("steps", name, "outcome")

    def then(self) -> AbstractContextManager[None]:
        """The steps that are added in this `with` block run only if the condition holds."""
        return self._inside(Branch(self.name, True))

    def otherwise(self) -> AbstractContextManager[None]:
        return self._inside(Branch(self.name, False))


class SageMakerStep(Step):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        #: Its Describe response.
        self.properties = Document("steps", name)


class ProcessingStep(SageMakerStep):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        #: The URI of each.
        self.outputs = Named(Reference[str], "steps", name, "outputs")
        self.files = Named(Document, "steps", name, "files")


class TrainingStep(SageMakerStep):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        #: The URI of its archive.
        self.model = Reference[str]("steps", name, "model")
