"""Pipelines, their steps and their models, as the Python API and `--json` give them."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any, Self

from msgspec import Struct, json

from jobledger.adapters.client.times import datetime_or_none, to_datetime
from jobledger.domain.pipeline.state import Model
from jobledger.engine.messages import Reason
from jobledger.engine.pipelines.messages import Lineage, Node, Status


class StepInfo(Struct, frozen=True, gc=False):
    name: str
    type: str
    state: str
    needs: list[str]
    #: The Condition whose branch it is in, and the outcome that it needs.
    condition: str | None
    branch: bool | None
    job: str | None
    experiment: str | None
    #: A Condition's own.
    outcome: bool | None
    #: The pipeline whose result it took from the cache.
    cached_from: str | None
    reason: str | None
    started_at: datetime | None
    ended_at: datetime | None
    #: What other steps can refer to.
    properties: dict[str, Any] | None
    #: SHA-256 by path or URI.
    inputs: dict[str, str]
    outputs: dict[str, str]

    @classmethod
    def of(cls, node: Node, names: Mapping[int, str]) -> Self:
        it, branch, made = node.stage, node.stage.branch, node.stage.result
        return cls(
            it.name, it.type, it.state, [names[need] for need in node.needs if need in names],
            branch.condition if branch else None, branch.outcome if branch else None, it.job,
            None if it.experiment is None else str(it.experiment), it.outcome,
            made.cached.partition(".")[0] if made and made.cached else None, it.reason,
            datetime_or_none(it.started_at), datetime_or_none(it.ended_at),
            json.decode(made.properties) if made else None,
            made.inputs if made else {}, made.outputs if made else {},
        )  # fmt: skip


class PipelineInfo(Struct, frozen=True):
    id: str
    name: str
    #: `starting`, `running`, `succeeded`, `failed` or `stopped`.
    state: str
    owner: str
    site: str | None
    parameters: dict[str, Any]
    #: Its steps, by state.
    counts: dict[str, int]
    reason: str | None
    started_at: datetime | None
    ended_at: datetime | None
    #: What one of its steps waits for.
    reasons: list[Reason]

    @classmethod
    def of(cls, status: Status) -> Self:
        run, created = status.run, status.run.created
        return cls(
            str(run.number), created.name, run.state, created.owner, created.placement.site,
            dict(created.parameters), status.counts, run.reason, to_datetime(run.started_at),
            datetime_or_none(run.ended_at), status.reasons,
        )  # fmt: skip


class ModelInfo(Struct, frozen=True):
    group: str
    version: int
    approval: str
    decided_by: str
    decided_at: datetime | None
    reason: str | None
    owner: str
    pipeline: str
    registered_at: datetime | None
    #: SageMaker's request, resolved.
    request: dict[str, Any]

    @classmethod
    def of(cls, it: Model) -> Self:
        return cls(
            it.family, it.edition, it.approval, it.mark.by, to_datetime(it.mark.at), it.mark.reason,
            it.owner, it.step.partition(".")[0], to_datetime(it.registered_at),
            json.decode(it.request),
        )  # fmt: skip


class SourceInfo(Struct, frozen=True):
    step: StepInfo
    #: What its references came to.
    values: dict[str, Any]


class LineageInfo(Struct, frozen=True):
    model: ModelInfo
    parameters: dict[str, Any]
    #: The steps that it came from, in the order in which they ended.
    sources: list[SourceInfo]

    @classmethod
    def of(cls, it: Lineage) -> Self:
        names = {each.node.stage.number: each.node.stage.name for each in it.sources}
        sources = [
            SourceInfo(StepInfo.of(s.node, names), json.decode(s.values)) for s in it.sources
        ]
        return cls(ModelInfo.of(it.model), dict(it.run.created.parameters), sources)
