"""The part of the Python API that starts pipelines, and keeps the models that they register."""

import os
import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING, Protocol, TypedDict, Unpack, cast

from jobledger.adapters.client import context, submitting
from jobledger.adapters.client.connection import Id, pipeline_number
from jobledger.adapters.client.running import Running
from jobledger.adapters.client.times import Past
from jobledger.domain.job.work import Placement, Size
from jobledger.domain.quantities import parse_duration, parse_size

if TYPE_CHECKING:
    from jobledger.adapters.client.pipeline_run import PipelineRun
    from jobledger.adapters.client.pipeline_views import LineageInfo, ModelInfo, PipelineInfo
    from jobledger.domain.pipeline.definition import Definition, Value
    from jobledger.domain.pipeline.events import Approval


class Built(Protocol):
    def definition(self) -> "Definition": ...


class Redirection(TypedDict, total=False):
    site: str | None
    #: Directories by S3 prefix; new images and instance types by old, or by `*`.
    maps: Mapping[str, str | os.PathLike[str]]
    images: Mapping[str, str]
    instances: Mapping[str, str]
    #: Use this machine's programs in place of every image.
    on_host: bool
    max_cpus: int | None
    max_memory: str | None
    max_gpus: int | None
    max_walltime: str | None


def placement_of(given: Redirection) -> Placement:
    for name in given.keys() - Redirection.__optional_keys__:
        raise TypeError(f"start_pipeline takes no {name!r}")
    memory, walltime = given.get("max_memory"), given.get("max_walltime")
    most = Size(
        given.get("max_cpus"),
        None if memory is None else parse_size(memory),
        given.get("max_gpus"),
        None if walltime is None else parse_duration(walltime),
    )
    return Placement(
        site=given.get("site"),
        maps={
            uri: os.path.abspath(os.path.expanduser(d)) for uri, d in given.get("maps", {}).items()
        },
        images=dict(given.get("images", {})),
        on_host=given.get("on_host", False),
        instances=dict(given.get("instances", {})),
        most=None if most == Size() else most,
    )


class Pipelining(Running):
    def start_pipeline(
        self,
        pipeline: "str | os.PathLike[str] | Built | Definition",
        parameters: "Mapping[str, Value] | None" = None,
        *,
        key: str | None = None,
        **redirection: Unpack[Redirection],
    ) -> "PipelineRun":
        """From a file or the builder. Nothing is stored unless every check passes.

        A repeat with the same `key` gives the same run.
        """
        from jobledger.domain.pipeline.definition import Definition
        from jobledger.domain.sanity import is_local_file
        from jobledger.engine.messages import LocalFiles
        from jobledger.engine.pipelines.messages import Kickoff

        placement = placement_of(redirection)
        if isinstance(pipeline, str | os.PathLike):
            from jobledger.adapters.formats.reading import read_pipeline

            reading = read_pipeline(pipeline)
            for remark in reading.warnings:
                warnings.warn(remark, stacklevel=2)
            definition = cast(Definition, reading.pipeline)
        else:
            definition = pipeline if isinstance(pipeline, Definition) else pipeline.definition()
        packed: dict[tuple[str, ...], LocalFiles] = {}
        files, inherits = {}, False
        for place, step in enumerate(definition.steps):
            if spec := step.spec:
                inherits |= bool(spec.inherit_env)
                if paths := tuple(filter(is_local_file, spec.input_sandbox)):
                    if paths not in packed:
                        packed[paths] = submitting.put_files(self.port, None, paths)
                    files[place] = packed[paths]
        kickoff = Kickoff(
            definition, context.capture(with_import_path=True), dict(parameters or {}), placement,
            files, context.environment() if inherits else {}, key,
        )  # fmt: skip
        with submitting.starting("pipeline", key):
            return self.pipeline(self.port.pipelines.start(kickoff).number)

    def pipeline(self, id: Id) -> "PipelineRun":
        from jobledger.adapters.client.pipeline_run import PipelineRun

        return PipelineRun(self, self.port.pipelines.get(pipeline_number(id)))

    def pipelines(self, **past: Unpack[Past]) -> list["PipelineInfo"]:
        """Every run, oldest first."""
        from jobledger.adapters.client.pipeline_views import PipelineInfo

        return list(map(PipelineInfo.of, self.port.pipelines.statuses(self.cut(**past))))

    def models(self, group: str | None = None, **past: Unpack[Past]) -> list["ModelInfo"]:
        from jobledger.adapters.client.pipeline_views import ModelInfo

        found = self.port.pipelines.models(self.cut(**past))
        return [ModelInfo.of(each) for each in found if group in (None, each.family)]

    def lineage(self, group: str, version: int, **past: Unpack[Past]) -> "LineageInfo":
        """A model, with the steps, jobs and data that it came from."""
        from jobledger.adapters.client.pipeline_views import LineageInfo

        return LineageInfo.of(self.port.pipelines.lineage(group, version, self.cut(**past)))

    def review_model(
        self, group: str, version: int, approval: "Approval", *, reason: str | None = None
    ) -> "ModelInfo":
        """`approval` is `Approved`, `Rejected` or `PendingManualApproval`."""
        from jobledger.adapters.client.pipeline_views import ModelInfo
        from jobledger.engine.pipelines.messages import Review

        user = self.port.access.identity().name
        return ModelInfo.of(
            self.port.pipelines.review(Review(group, version, approval, user, reason))
        )
