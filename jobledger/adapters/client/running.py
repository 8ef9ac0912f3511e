"""The part of the Python API that runs jobs here. Experiments and pipelines stand on it."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from jobledger.adapters.client import context
from jobledger.adapters.client.collecting import Collecting
from jobledger.adapters.client.connection import Id, experiment_number, pipeline_number
from jobledger.adapters.client.controlling import Controlling
from jobledger.domain.job.ids import parse_id
from jobledger.domain.quantities import parse_size

if TYPE_CHECKING:
    from jobledger.adapters.worker.worker import Worker


class Running(Controlling, Collecting):
    def worker(
        self,
        *,
        site: str = "local",
        slots: int | None = None,
        memory: str | None = None,
        gpus: int | None = None,
        only: Iterable[Id] | None = None,
        grace: float = 20.0,
        node: str | None = None,
        experiment: Id | None = None,
        pipeline: Id | None = None,
        pilot: float | None = None,
        idle: float = 60.0,
    ) -> "Worker":
        """A worker that offers `slots` CPUs; by default, all that this machine has.

        With `pilot`, it is inside a scheduler's job that has that many seconds, and runs the
        site's jobs here until then, or until it has been `idle` for so long.
        """
        from jobledger.adapters.worker.pilot import allocation, tenure
        from jobledger.adapters.worker.worker import Worker, offer

        found = next((each for each in self.port.sites() if each.name == site), None)
        size = None if memory is None else parse_size(memory)
        if pilot is not None:
            given_cpus, given_size = allocation()
            slots, size, found = slots or given_cpus, size or given_size, None
        capacity = offer(slots, size, gpus, found)
        numbers = (
            None if only is None else tuple(int(parse_id(id).partition("[")[0]) for id in only)
        )
        user = context.identity()[0]
        if experiment is not None:
            experiment = self.port.experiments.get(experiment_number(experiment)).number
        if pipeline is not None:
            pipeline = self.port.pipelines.get(pipeline_number(pipeline)).number
        return Worker(
            self.port.another(),
            self._home,
            user,
            site,
            capacity,
            numbers,
            grace,
            node,
            experiment,
            pipeline,
            access=self._access,
            tenure=None if pilot is None else tenure(pilot, idle),
        )

    def work(
        self, *, until_idle: bool = False, site: str = "local", slots: int | None = None
    ) -> None:
        """Run jobs here, until stopped or until there is nothing more to do."""
        self.worker(site=site, slots=slots).run(until_idle)
