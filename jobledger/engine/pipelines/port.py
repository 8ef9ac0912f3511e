"""This part of the ledger's port."""

from typing import Protocol

from jobledger.domain.event import Cut
from jobledger.domain.pipeline.state import Model, Run
from jobledger.engine.pipelines import messages as m


class PipelinesPort(Protocol):
    def start(self, kickoff: m.Kickoff) -> Run:
        """Nothing is stored unless every check passes. Its first steps are begun too."""

    def stop(self, pipeline: int, reason: str | None) -> Run: ...
    def retry(self, redo: m.Redo) -> Run: ...
    def get(self, pipeline: int) -> Run: ...
    def status(self, pipeline: int, cut: Cut) -> m.Status: ...
    def statuses(self, cut: Cut) -> list[m.Status]:
        """Of every run, without reasons."""

    def steps(self, pipeline: int, after: int, cut: Cut) -> list[m.Node]:
        """A page of those whose number is above `after`. They are numbered from 0."""

    def models(self, cut: Cut) -> list[Model]: ...
    def lineage(self, group: str, version: int, cut: Cut) -> m.Lineage: ...
    def review(self, review: m.Review) -> Model: ...
