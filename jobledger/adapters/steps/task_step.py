"""A Processing, Training or Transform step: its files are laid out before, and stored after."""

import os
from contextlib import closing
from functools import cached_property
from typing import Any

from msgspec import DecodeError, Raw, Struct, json
from msgspec.structs import asdict, replace

from jobledger.adapters.executors.kubernetes.steps import StepOrder
from jobledger.adapters.executors.local import products, unpacking
from jobledger.adapters.steps import benches, buckets, contents, layout
from jobledger.adapters.steps.inputs import Inputs
from jobledger.adapters.steps.step import Step, answer
from jobledger.domain.errors import BadInput
from jobledger.domain.job.events import File
from jobledger.domain.job.reports import End
from jobledger.domain.job.spec import Spec
from jobledger.domain.job.work import Done
from jobledger.domain.pipeline import describing, instances, preflight, requests
from jobledger.domain.pipeline import request_shapes as shapes
from jobledger.engine.messages import Order
from jobledger.engine.port import Port

_LOG = "log"


class _Record(Struct, frozen=True):
    """What the worker that sees it end must know, which may be another."""

    spec: Spec
    inputs: dict[str, str]


class TaskStep(Step):
    _inputs: dict[str, str]
    _bench: benches.Bench | None = None

    def prepare(self) -> Order | Done:
        self._check()
        for sink in self._task.sinks:
            self._target(sink.uri)
        with closing(Inputs(self._work.placement.maps, self._reach, self._is_wanted)) as inputs:
            counted = [each for each in self._task.sources if each.kind != "checkpoints"]
            if self._work.candidates:
                digests = {each.uri: inputs.digest(each) for each in counted}
                if cached := contents.hit(self._work, digests, self._digest, ()):
                    return Done(cached=cached)
            (bench := self._open()).make()
            for path in [s.path for s in self._task.sources] + [s.path for s in self._task.sinks]:
                os.makedirs(f"{bench.here}/{_name(path)}", exist_ok=True)
            brought = {
                each: inputs.bring(each, f"{bench.here}/{_name(each.path)}", bench.here)
                for each in self._task.sources
            }
        self._check_records(bench)
        self._inputs = {}
        for source in counted:
            if self._inputs.setdefault(source.uri, brought[source]) != brought[source]:
                self._inputs[source.uri] = contents.UNSEEN  # It changed between two copies.
        order = self._plain_order(bench)
        with open(f"{bench.here}/{benches.RECORD}", "wb", opener=_private) as file:
            file.write(json.encode(_Record(order.spec, self._inputs)))
        bench.send()
        return order

    def resume(self) -> Order | None:
        try:
            with open(f"{self._open().fetch([benches.RECORD])}/{benches.RECORD}", "rb") as file:
                record = json.decode(file.read(), type=_Record)
        except (FileNotFoundError, DecodeError):
            return None
        self._inputs = record.inputs
        return replace(self.order, spec=record.spec)

    def finish(self, port: Port, end: End) -> End:
        task, sources, files = self._task, dict[str, str](), list(end.outcome.files)
        root = self._open().fetch([benches.RECORD, _LOG, *(_name(s.path) for s in task.sinks)])
        if not os.path.exists(f"{root}/{benches.RECORD}"):
            raise OSError(f"its directory {self._open().there} was removed while it ran")
        for number, sink in enumerate(task.sinks):
            if products.leads_outside(root, _name(sink.path)):
                raise BadInput(f"a link leads {sink.path} out of {requests.ROOT}")
            made = buckets.files(f"{root}/{_name(sink.path)}")
            for wanted in (f for f in self._work.property_files if f.output == sink.name):
                if (path := made.get(os.path.normpath(wanted.path))) is None:
                    raise BadInput(f"it left no property file {wanted.file_name}")
                with open(path, "rb") as file:
                    digest, size = port.put_file(file)
                files.append(File("output", wanted.file_name, size, digest))
            if not sink.is_archive:
                sources |= {self._target(f"{sink.uri}/{name}"): p for name, p in made.items()}
            elif made:
                buckets.pack(made, archive := f"{root}/{number}.tgz")
                sources[self._target(sink.uri)] = archive
        final = {}
        if self._metrics:
            with open(f"{root}/{_LOG}", errors="replace") as log:
                final = {k: v[-1] for k, v in describing.metrics(self._metrics, log).items()}
        properties = describing.describe(self._work, end.started_at or end.at, end.at, final)
        outputs = {sink.uri: self._digest(sink.uri, sources) for sink in task.sinks}
        end = answer(
            port, end, Done(Raw(json.encode(properties)), self._inputs, outputs), (*files,)
        )
        buckets.publish(sources, self._is_wanted)
        return end

    def remove(self) -> None:
        super().remove()
        if self._bench:
            self._bench.remove(self.was_sent)

    @cached_property
    def _task(self) -> requests.Task:
        return requests.read(self._work)

    @property
    def _metrics(self) -> list[shapes.Metric]:
        if isinstance(request := self._task.request, shapes.Training):
            return request.algorithm_specification.metric_definitions
        return []

    def _check_records(self, bench: benches.Bench) -> None:
        """Before the model has spent hours on those that come first."""
        request = self._task.request
        if (
            isinstance(request, shapes.Transform)
            and request.transform_input.compression_type == "Gzip"
        ):
            for name, path in buckets.files(f"{bench.here}/{_name(requests.RECORDS)}").items():
                unpacking.check_gzip(path, f"its input {name}")

    def _is_wanted(self) -> bool:
        return self.is_wanted

    def _open(self) -> benches.Bench:
        self._bench = self._bench or benches.choose(
            self._remote, self._workplace, self._site, self._token, self._is_wanted
        )
        return self._bench

    def _target(self, uri: str) -> str:
        self._reach.mapped(path := buckets.path_of(uri, self._work.placement.maps), is_output=True)
        return path

    def _digest(self, uri: str, sources: dict[str, str] | None = None) -> str:
        """With `sources`, as it will be when they are stored: another run may write there too."""
        found = {"": path} if os.path.isfile(path := self._target(uri)) else buckets.files(path)
        for target, source in (sources or {}).items():
            if target == path:
                found = {"": source}
            elif target.startswith(f"{path}/"):
                found[target[len(path) + 1 :]] = source
        return contents.tree(found)

    def _plain_order(self, bench: benches.Bench) -> Order:
        spec, task, ml = self.order.spec, self._task, f"{bench.here}/ml"
        command, env = layout.lay_out(ml, self._work, task, spec)
        spec = replace(spec, env=env | (spec.env or {}))
        arguments = task.arguments or layout.DEFAULT_ARGUMENTS.get(self._work.type, ())
        directory = requests.CODE if task.program else None
        mounts = {f"{requests.ROOT}/{name}": f"ml/{name}" for name in sorted(os.listdir(ml))}
        log = f"{bench.there}/{_LOG}" if self._metrics else None
        if self._executor == preflight.KUBERNETES:
            image = self._work.placement.image(task.image)
            spec = replace(spec, command=(*command,), image=image, chdir=directory, work=None)
            plain: dict[str, Any] = asdict(self.order) | {"spec": spec}
            return StepOrder(
                **plain, mounts=mounts, arguments=arguments, notices=self._notices(ml), log=log
            )
        spec = self._launched(
            replace(spec, stdout=log, stderr=log) if log else spec, task.image,
            command=command, arguments=arguments, directory=directory, host=requests.HOST,
            mounts={inside: f"{bench.there}/{name}" for inside, name in mounts.items()},
            is_isolated=task.is_isolated, notices=self._notices(ml),
            client=layout.client(task, f"{bench.there}/ml") if task.is_served else None,
        )  # fmt: skip
        return replace(self.order, spec=spec)

    def _notices(self, ml: str) -> tuple[str, ...]:
        task, placement = self._task, self._work.placement
        cuts = ", ".join(instances.cuts(task, placement))
        notices = {
            f"this machine's own programs are used, not the image {task.image}": placement.on_host,
            f"its {task.count} instances run as one host": task.count > 1,
            f"the run's caps give it less than it asks for: {cuts}": bool(cuts),
            "requirements.txt is not installed": os.path.exists(f"{ml}/code/requirements.txt"),
        }
        return tuple(notice for notice, is_so in notices.items() if is_so)


def _name(path: str) -> str:
    """What a path of the layout is called in the step's directory."""
    return f"ml{path.removeprefix(requests.ROOT)}"


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
