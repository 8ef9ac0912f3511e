"""One run of a pipeline, in the Python API."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Unpack

from jobledger.adapters.client import context, supervising
from jobledger.adapters.client.pipeline_views import PipelineInfo, StepInfo
from jobledger.adapters.client.running import Running
from jobledger.adapters.client.times import Past
from jobledger.domain.errors import JobledgerError, Refused
from jobledger.domain.pipeline.state import Run
from jobledger.domain.site.state import LOCAL
from jobledger.engine.messages import CHUNK
from jobledger.engine.pipelines.messages import Node, Redo

OnProgress = Callable[[PipelineInfo], None]


class PipelineRun:
    """Made by `Ledger.start_pipeline` and `Ledger.pipeline`."""

    def __init__(self, ledger: Running, run: Run) -> None:
        self._ledger, self._port, self._number = ledger, ledger.port.pipelines, run.number
        self._site = run.created.placement.site
        self.id = str(run.number)

    def show(self, **past: Unpack[Past]) -> PipelineInfo:
        return PipelineInfo.of(self._port.status(self._number, self._ledger.cut(**past)))

    def steps(self, **past: Unpack[Past]) -> list[StepInfo]:
        """In the order of the definition."""
        cut, nodes = self._ledger.cut(**past), list[Node]()
        while not len(nodes) % CHUNK and (
            page := self._port.steps(self._number, len(nodes) - 1, cut)
        ):
            nodes += page
        names = {node.stage.number: node.stage.name for node in nodes}
        return [StepInfo.of(node, names) for node in nodes]

    def stop(self, *, reason: str | None = None) -> PipelineInfo:
        """Cancel the steps that run. A retry goes on from there."""
        self._port.stop(self._number, reason)
        return self.show()

    def retry(self, *, start: str | None = None, reason: str | None = None) -> PipelineInfo:
        """Go on from its failures, and with `start` from that step too."""
        user = context.identity()[0]
        self._port.retry(Redo(self._number, user, start, reason, context.environment()))
        return self.show()

    def wait(
        self, *, timeout: float | None = None, on_progress: OnProgress | None = None
    ) -> PipelineInfo:
        """Until it has ended. Raises `TimeoutError` after `timeout` seconds."""
        return self._wait(timeout, on_progress, ())

    def work(
        self, *, slots: int | None = None, on_progress: OnProgress | None = None
    ) -> PipelineInfo:
        """Run its steps, and no other jobs, until it ends. Ctrl-C or an error stops it."""
        ledger = self._ledger
        site = self._site or ledger.port.policy().default_site or LOCAL
        worker = ledger.worker(site=site, slots=slots, grace=0, pipeline=self._number)

        def look(now: PipelineInfo) -> None:
            if any(reason.code in ("never", "too-big") for reason in now.reasons):
                raise Refused("; ".join(reason.message for reason in now.reasons))
            if on_progress:
                on_progress(now)

        with supervising.working(worker) as errors:
            try:
                end = self._wait(None, look, errors)
            except BaseException as error:
                self._stop_for(error)
                raise
            # A Fail step ends a run at once, and what still ran would be left with no worker.
            # Its message may quote a result, and everybody can read why a job was cancelled.
            return self.stop(reason="a step ended it") if "running" in end.counts else end

    def _wait(
        self, timeout: float | None, on_progress: OnProgress | None, errors: Sequence[BaseException]
    ) -> PipelineInfo:
        def has_ended() -> bool:
            return self._port.get(self._number).ended_at is not None

        look = (lambda: on_progress(self.show())) if on_progress else None
        supervising.wait(f"pipeline {self.id}", has_ended, look, timeout, errors)
        return self.show()

    def _stop_for(self, error: BaseException) -> None:
        why = "was interrupted" if isinstance(error, KeyboardInterrupt) else "ended early"
        with suppress(JobledgerError):  # It may have ended, or be out of reach.
            self.stop(reason=f"the program that ran it {why}")
            retry = f"jobledger pipeline retry {self.id} --wait"
            error.add_note(f"(Pipeline {self.id} is stopped. To go on: {retry})")
