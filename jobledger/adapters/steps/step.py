"""One attempt at a step: what comes before its plain job, and what comes after."""

import inspect
import io
import sys
from abc import ABC, abstractmethod
from typing import Any

from msgspec import Raw, json
from msgspec.structs import replace

from jobledger.adapters.executors import tokens
from jobledger.adapters.executors.contract import Executor, Workplace
from jobledger.adapters.executors.local import environment
from jobledger.adapters.steps import launcher
from jobledger.adapters.steps.reach import Reach
from jobledger.domain.job.events import NO_RESULT, File
from jobledger.domain.job.reports import End
from jobledger.domain.job.spec import Spec
from jobledger.domain.job.work import Done
from jobledger.domain.pipeline import graph, preflight
from jobledger.domain.site.state import Site
from jobledger.engine.messages import Order
from jobledger.engine.port import Port

_INLINE_RESULT = 4096
#: A step's values for these are meant for its image, and would mislead the runtime on the host.
_OF_AN_IMAGE = ("PATH", "HOME", "TMPDIR", "LD_LIBRARY_PATH", "LD_PRELOAD")


class Step(ABC):
    def __init__(
        self, order: Order, site: Site, workplace: Workplace, remote: Executor | None
    ) -> None:
        """`remote` is the executor, unless jobs run on this machine."""
        assert order.spec.work is not None
        self.order, self._work, self._site = order, order.spec.work, site
        self._workplace, self._remote = workplace, remote
        self._executor = str(site.executor) if remote else "local"
        self._token = tokens.token(workplace.ledger, (order.job, order.attempt))
        self._reach = Reach(order, site, workplace.user, remote is not None)
        self._plan: dict[str, Any] | None = None
        self.is_wanted = True
        #: Its job was given to the executor; and that job's command ended by itself.
        self.was_sent = self.has_exited = False

    @abstractmethod
    def prepare(self) -> Order | Done:
        """The plain order, or the answer if an earlier run's still stands."""

    @abstractmethod
    def resume(self) -> Order | None:
        """The plain order that another worker made, or None if its files are not there."""

    @abstractmethod
    def finish(self, port: Port, end: End) -> End:
        """Of a job that succeeded."""

    def remove(self) -> None:
        """A launcher that was killed outright could not remove its container."""
        if self._plan and self.was_sent and not (self.has_exited or self._remote):
            launcher.discard(launcher.runtime_for(self._plan), self._token)

    def _check(self) -> None:
        order = self.order
        graph.refuse(preflight.problems(order.spec, self._executor, order.context.directory))

    def _launched(self, spec: Spec, image: str, **given: Any) -> Spec:
        placement, env = self._work.placement, dict(spec.env or {})
        own = {} if placement.on_host else {n: env.pop(n) for n in _OF_AN_IMAGE if n in env}
        of_site = environment.of_site(self._site).keys() - set(_OF_AN_IMAGE)
        names = sorted({*env, *spec.secrets, *environment.for_an_image(self.order), *of_site})
        job, attempt = self.order.job, self.order.attempt
        self._plan = {
            "before": attempt > 1 and tokens.token(self._workplace.ledger, (job, attempt - 1)),
            "name": self._token, "image": placement.image(image), "on_host": placement.on_host,
            "gpus": spec.gpus > 0, "memory": spec.memory, "has_stdin": spec.stdin is not None,
            "names": names, "env": own, "notices": [], "mounts": {}, "arguments": [],
            "is_isolated": False, "host": None, "client": None, "grace": 0,
        } | given  # fmt: skip
        options = {name.lower(): value for name, value in self._site.description.options.items()}
        python = options.get("python", "python3") if self._remote else sys.executable
        command = python, "-I", "-c", inspect.getsource(launcher), json.encode(self._plan).decode()
        return replace(spec, command=command, env=env, image=None, work=None)


def answer(port: Port, end: End, done: Done, files: tuple[File, ...] = ()) -> End:
    result = Raw(encoded := json.encode(done))
    if len(encoded) > _INLINE_RESULT:
        digest, size = port.put_file(io.BytesIO(encoded))
        result, files = NO_RESULT, (*files, File("result", "done", size, digest))
    return replace(end, outcome=replace(end.outcome, files=files, result=result))
