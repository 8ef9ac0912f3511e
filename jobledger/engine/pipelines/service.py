"""This part of the port, answered straight from PostgreSQL."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from jobledger.domain.errors import BadInput
from jobledger.domain.event import PRESENT, Cut
from jobledger.domain.pipeline.state import Model, Run
from jobledger.engine.pipelines import messages as m
from jobledger.engine.pipelines import registry, views
from jobledger.store.database import Database

if TYPE_CHECKING:
    from jobledger.engine.submit import Submitter


class PipelinesService:
    def __init__(self, database: Database, submitter: Callable[[], "Submitter"]) -> None:
        self._database, self._submitter = database, submitter

    def drive(self, numbers: Iterable[int]) -> bool:
        """A transaction's worth for each run. True if any moved."""
        from jobledger.engine.pipelines.driver import advance

        has_moved = False
        for number in numbers:
            try:
                has_moved |= advance(self._database, self._submitter(), number)
            except BadInput as error:
                # What the database cannot store would stop every worker that tried.
                self.stop(number, f"it cannot go on: {error}")
        return has_moved

    def start(self, kickoff: m.Kickoff) -> Run:
        from jobledger.engine.pipelines import control

        self.drive([number := control.start(self._database, self._submitter(), kickoff)])
        return self.get(number)

    def stop(self, pipeline: int, reason: str | None) -> Run:
        from jobledger.engine.pipelines import control

        control.stop(self._database, self.get(pipeline).number, reason)
        return self.get(pipeline)

    def retry(self, redo: m.Redo) -> Run:
        from jobledger.engine.pipelines import control

        self.get(redo.pipeline)
        control.retry(self._database, redo)
        self.drive([redo.pipeline])
        return self.get(redo.pipeline)

    def get(self, pipeline: int) -> Run:
        return views.run(self._database, pipeline, PRESENT)

    def status(self, pipeline: int, cut: Cut) -> m.Status:
        return views.status(self._database, views.run(self._database, pipeline, cut), cut, True)

    def statuses(self, cut: Cut) -> list[m.Status]:
        return views.statuses(self._database, cut)

    def steps(self, pipeline: int, after: int, cut: Cut) -> list[m.Node]:
        return views.steps(self._database, pipeline, after, cut)

    def models(self, cut: Cut) -> list[Model]:
        return views.models(self._database, cut)

    def lineage(self, group: str, version: int, cut: Cut) -> m.Lineage:
        return views.lineage(self._database, group, version, cut)

    def review(self, review: m.Review) -> Model:
        return registry.review(self._database, review)
