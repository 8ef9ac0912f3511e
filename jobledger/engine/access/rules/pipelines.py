"""Only its owner steers a pipeline, or sees its parameters and results."""

from msgspec.structs import replace

from jobledger.domain.event import PRESENT, Cut
from jobledger.domain.job.spec import NO_KWARGS
from jobledger.domain.pipeline.state import Model, Run
from jobledger.engine.access import privacy, user_directories
from jobledger.engine.access.rules.submitting import SubmittingRules
from jobledger.engine.pipelines import messages as p


class PipelineRules(SubmittingRules):
    def pipelines_start(self, kickoff: p.Kickoff) -> Run:
        steps = kickoff.definition.steps
        specs = [s for step in steps for s in (step.job, step.plan and step.plan.trial) if s]
        self._vet(specs, list(kickoff.files.values()))
        kickoff = replace(kickoff, context=self._context(kickoff.context))
        if not self._is_operator:
            fence = user_directories.fence(self._engine.sites(), self._name)
            kickoff = replace(kickoff, placement=replace(kickoff.placement, fence=fence))
        return self._engine.pipelines.start(kickoff)

    def pipelines_stop(self, pipeline: int, reason: str | None) -> Run:
        self._own_pipeline(pipeline)
        return self._engine.pipelines.stop(pipeline, reason)

    def pipelines_retry(self, redo: p.Redo) -> Run:
        self._own_pipeline(redo.pipeline)
        return self._engine.pipelines.retry(replace(redo, user=self._name))

    def pipelines_review(self, review: p.Review) -> Model:
        first = self._engine.pipelines.lineage(review.group, 1, PRESENT).model
        self._own(first.owner, f"the model group {review.group}")
        return self._model(self._engine.pipelines.review(replace(review, user=self._name)))

    def pipelines_get(self, pipeline: int) -> Run:
        it = self._engine.pipelines.get(pipeline)
        return it if self._sees(it) else privacy.run(it)

    def pipelines_status(self, pipeline: int, cut: Cut) -> p.Status:
        return self._status(self._engine.pipelines.status(pipeline, cut))

    def pipelines_statuses(self, cut: Cut) -> list[p.Status]:
        return list(map(self._status, self._engine.pipelines.statuses(cut)))

    def pipelines_steps(self, pipeline: int, after: int, cut: Cut) -> list[p.Node]:
        nodes = self._engine.pipelines.steps(pipeline, after, cut)
        if self._is_operator or self._pipeline_owner(pipeline) == self._name:
            return nodes
        return list(map(privacy.node, nodes))

    def pipelines_models(self, cut: Cut) -> list[Model]:
        return list(map(self._model, self._engine.pipelines.models(cut)))

    def pipelines_lineage(self, group: str, version: int, cut: Cut) -> p.Lineage:
        it = self._engine.pipelines.lineage(group, version, cut)
        if self._is_operator or it.model.owner == self._name:
            return it
        sources = [p.Source(privacy.node(each.node), NO_KWARGS) for each in it.sources]
        return p.Lineage(self._model(it.model), privacy.run(it.run), sources)

    def _sees(self, run: Run) -> bool:
        return self._is_operator or run.created.owner == self._name

    def _status(self, it: p.Status) -> p.Status:
        return it if self._sees(it.run) else privacy.status(it)

    def _model(self, it: Model) -> Model:
        return it if self._is_operator or it.owner == self._name else replace(it, request=NO_KWARGS)
