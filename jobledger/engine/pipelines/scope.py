"""What a step's references come to."""

from datetime import UTC, datetime
from typing import Any

from msgspec import DecodeError, json

from jobledger.domain.errors import BadInput, NotFound
from jobledger.domain.pipeline import references
from jobledger.domain.pipeline.references import Reference
from jobledger.domain.pipeline.state import Run, Stage
from jobledger.domain.quantities import SECOND
from jobledger.engine.pipelines import stages
from jobledger.store.database import Database


def _time(at: int) -> str:
    return datetime.fromtimestamp(at / SECOND, UTC).isoformat(timespec="milliseconds")[:-6] + "Z"


def resource_name(run: Run, stage: Stage) -> str:
    """As SageMaker names what a step makes, and within its 63 characters."""
    plain = "".join(c if c.isascii() and c.isalnum() else "-" for c in stage.name)[:20].strip("-")
    return f"pipelines-{run.created.execution}-{plain or 'step'}-{stage.number}-{stage.version}"


class StepScope:
    def __init__(
        self, database: Database, run: Run, stage: Stage, referred: dict[str, Stage], now: int
    ) -> None:
        self._database, self._run, self._stage = database, run, stage
        self._referred, self._now = referred, now

    def get(self, reference: Reference) -> Any:
        if reference.root == "Parameters":
            return self._run.created.parameters[reference.name]
        if reference.root == "Execution":
            return self.execution(reference.name)
        result = self._referred[reference.name].result
        assert result is not None, "a step begins only after all that it refers to have succeeded"
        return references.follow(json.decode(result.properties), reference.path, reference.text)

    def execution(self, name: str) -> Any:
        run, created = self._run, self._run.created
        arn = f"jobledger:pipeline/{created.name}"
        return {
            "PipelineName": created.name,
            "PipelineArn": arn,
            "PipelineExecutionId": created.execution,
            "PipelineExecutionArn": f"{arn}/execution/{created.execution}",
            "StartDateTime": _time(run.started_at),
            "CurrentDateTime": _time(self._now),
        }.get(name) or resource_name(run, self._stage)

    def document(self, reference: Reference) -> Any:
        result = self._referred[reference.name].result
        assert result is not None
        try:
            return json.decode(
                stages.read(self._database, result.documents[str(reference.path[1])])
            )
        except (DecodeError, NotFound, UnicodeDecodeError, RecursionError) as error:
            raise BadInput(f"{reference.text} cannot be read as JSON: {error}") from None


class TimelessScope(StepScope):
    """For a cache's key, which must be the same in every run."""

    def execution(self, name: str) -> Any:
        return f"<{name}>"
