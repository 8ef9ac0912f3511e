"""One attempt at a step: what comes before its plain job, and what comes after."""

import inspect
import io
import os
import shutil
import sys
import tarfile
from typing import Any

from msgspec import Raw, json
from msgspec.structs import replace

from jobledger.adapters.executors.contract import Workplace
from jobledger.adapters.executors.local import environment, products, staging
from jobledger.adapters.executors.local.scratch import Scratch
from jobledger.adapters.steps import buckets, contents, launcher, layout, shell_words
from jobledger.domain.errors import BadInput
from jobledger.domain.job.events import NO_RESULT, File
from jobledger.domain.job.reports import End
from jobledger.domain.job.spec import Spec
from jobledger.domain.job.work import Done
from jobledger.domain.pipeline import describing, graph, instances, preflight, requests
from jobledger.domain.pipeline import request_shapes as shapes
from jobledger.domain.site.state import Site
from jobledger.engine.messages import Order
from jobledger.engine.port import Port

_INLINE_RESULT = 4096


class Step:
    def __init__(self, order: Order, site: Site, workplace: Workplace, is_remote: bool) -> None:
        assert order.spec.work is not None
        self.order, self._work, self._site = order, order.spec.work, site
        self._workplace, self._is_remote = workplace, is_remote
        self._executor = str(site.executor) if is_remote else "local"
        self._maps = self._work.placement.maps
        self._directory = os.path.join(order.context.directory, order.spec.chdir or "")
        self._bench: str | None = None
        self._scratch: Scratch | None = None
        #: An adopted attempt's were seen only by another worker.
        self._inputs = {"": contents.UNSEEN}
        self.is_wanted = True

    def prepare(self) -> Order | Done:
        """The plain order, or the answer if an earlier run's still stands."""
        graph.refuse(preflight.problems(self.order.spec, self._executor))
        is_job = self._work.type == "Job"
        self._inputs = self._job_inputs() if is_job else self._task_inputs()
        if cached := contents.hit(self._work, self._inputs, self._digest, self._kept()):
            return Done(cached=cached)
        return replace(self.order, spec=self.plain_job() if is_job else self._stage())

    def finish(self, port: Port, end: End) -> End:
        """Of a job that succeeded."""
        if self._work.type != "Job":
            return self._publish(port, end)
        files = end.outcome.files
        large = next((file.name for file in files if file.role == "result"), None)
        files = tuple(replace(f, role="output") if f.role == "result" else f for f in files)
        outputs = {name: self._digest(name) for name in (*self._work.writes, *self._kept())}
        properties = Raw(b'{"Result":%b}' % bytes(end.outcome.result))
        return answer(port, end, Done(properties, self._inputs, outputs, None, large), files)

    def remove(self) -> None:
        if self._scratch:
            self._scratch.remove()

    def _digest(self, name: str) -> str:
        if name.startswith("s3://") and self._work.type != "Job":
            return contents.tree(buckets.files(buckets.path_of(name, self._maps)))
        if name in self._kept():
            return contents.matching(self._directory, name)
        return contents.at(os.path.join(self._directory, name))

    def _kept(self) -> tuple[str, ...]:
        """A plain job's `outputs` and property files. Of a sandbox's, only stored copies remain."""
        is_in_place = self._work.type == "Job" and self._directory != os.devnull
        return self.order.spec.outputs if is_in_place else ()

    def _job_inputs(self) -> dict[str, str]:
        spec, work, options = self.order.spec, self._work, self._site.description.options
        is_far = self._executor == preflight.KUBERNETES or (self._is_remote and "ssh" in options)
        if is_far or staging.input_lfns(spec):
            return {"": contents.UNSEEN}
        if staging.starts_afresh(spec) and not os.path.isabs(spec.chdir or ""):
            self._directory = os.devnull  # Its own files are in its sandbox, and so in its key.
        made = (*work.writes, *spec.outputs)
        written = tuple(os.path.normpath(os.path.join(self._directory, n)) + "/" for n in made)
        variables = self._variables()
        try:
            line = shell_words.Expansion(spec.command, variables)
        except shell_words.UnknowableError:
            return {name: self._digest(name) for name in work.reads} | {"": contents.UNSEEN}
        named = contents.named_files(self.order, self._directory, line, variables.get("PATH"))
        names = [*work.reads, *(path for path in named if not f"{path}/".startswith(written))]
        found = {name: self._digest(name) for name in names}
        if inherited := sorted(line.used - {"PWD", *(spec.env or ())}):  # The rest are in its key.
            digest = contents.of_variables(
                {name: variables[name] for name in inherited}, self.order.context_digest
            )
            found[" ".join(f"${name}" for name in inherited)] = digest
        return found

    def _variables(self) -> dict[str, str]:
        """Those whose values are known before the job starts."""
        spec = self.order.spec
        given = environment.given(self.order, self._site) | (spec.env or {})
        return {
            name: value
            for name, value in given.items()
            if name not in spec.secrets and not name.startswith("JOBLEDGER_")
        } | {"PWD": os.path.normpath(self._directory)}

    def plain_job(self) -> Spec:
        spec, placement = replace(self.order.spec, work=None), self._work.placement
        if not spec.image or (placement.on_host and not self._is_remote):
            return spec  # The local executor says itself that the image is not used.
        if self._executor == preflight.KUBERNETES:
            return replace(spec, image=placement.image(spec.image))
        if placement.on_host:
            return replace(spec, image=None)
        return self._launched(spec, spec.image, command=spec.command, directory=".")

    def _launched(self, spec: Spec, image: str, **given: Any) -> Spec:
        placement = self._work.placement
        plan = {
            "image": placement.image(image), "on_host": placement.on_host, "gpus": spec.gpus > 0,
            "names": [*(spec.env or ()), *spec.secrets, *spec.inherit_env], "notices": [],
            "mounts": {}, "arguments": [], "is_isolated": False,
        } | given  # fmt: skip
        options = self._site.description.options
        python = options.get("python", "python3") if self._is_remote else sys.executable
        command = python, "-I", "-c", inspect.getsource(launcher), json.encode(plan).decode()
        return replace(spec, command=command, image=None, work=None)

    def _task_inputs(self) -> dict[str, str]:
        if self._is_remote and self.order.owner != self._workplace.user:
            raise BadInput("here maps are read as the worker's user, so only that user's steps run")
        found = {}
        for source in requests.read(self._work).sources:
            if source.kind != "checkpoints":
                if not (files := buckets.files(path := buckets.path_of(source.uri, self._maps))):
                    raise BadInput(f"its input {source.uri} has no file at {path}")
                found[source.uri] = contents.tree(files)
        return found

    def _make_bench(self) -> str:
        under, site = self._workplace.directory, self._site.description
        if self._is_remote:
            under = next((d.path for d in site.directories if d.type == "sharedScratch"), "")
            if "ssh" in site.options or not os.path.isdir(under):
                raise BadInput("it needs a worker without ssh, and the site's shared --scratch")
        self._bench = f"{under}/step-{self.order.job}-{os.urandom(8).hex()}"
        # By the link, a later worker finds it if this one is killed.
        link = f"{self._workplace.directory}/job-{os.path.basename(self._bench)}"
        self._scratch = Scratch(self._bench, link)
        self._scratch.make()
        return self._bench

    def _here(self, path: str) -> str:
        return f"{self._bench}/ml{path.removeprefix(requests.ROOT)}"

    def _bring(self, source: requests.Source) -> None:
        """Its digest is taken again from the copy, since the original may have changed by now."""
        is_archive, copies = source.kind == "archive", {}
        into = f"{self._bench}/archives" if is_archive else self._here(source.path)
        for name, path in buckets.files(buckets.path_of(source.uri, self._maps)).items():
            copies[name] = f"{into}/{name}"
            os.makedirs(os.path.dirname(copies[name]), exist_ok=True)
            shutil.copy(path, copies[name])
        if source.kind != "checkpoints":
            self._inputs[source.uri] = contents.tree(copies)
        for copy in copies.values() if is_archive else ():
            with tarfile.open(copy) as tar:
                staging.unpack(tar, self._here(source.path))
            os.unlink(copy)

    def _stage(self) -> Spec:
        spec, task, placement = self.order.spec, requests.read(self._work), self._work.placement
        bench = self._make_bench()
        for path in [*(each.path for each in task.sources), *(each.path for each in task.sinks)]:
            os.makedirs(self._here(path), exist_ok=True)
        for source in task.sources:
            self._bring(source)
        command, env = layout.lay_out(ml := f"{bench}/ml", self._work, task, spec)
        notices = {
            f"this machine's own programs are used, not the image {task.image}": placement.on_host,
            f"its {task.count} instances run as one host": task.count > 1,
            f"it gets less than {task.instance} and its time limit: {spec.cpus} CPUs": (
                instances.granted(task, placement) != instances.asked(task, placement)
            ),
            "requirements.txt is not installed": os.path.exists(f"{ml}/code/requirements.txt"),
        }
        spec = replace(spec, env=env | (spec.env or {}))
        if _metrics(task):
            spec = replace(spec, stdout=f"{bench}/log", stderr=f"{bench}/log")
        return self._launched(
            spec, task.image, command=command, is_isolated=task.is_isolated,
            arguments=task.arguments or ["train"] * (self._work.type == "Training"),
            directory=requests.CODE if task.program else None,
            mounts={f"{requests.ROOT}/{name}": f"{ml}/{name}" for name in os.listdir(ml)},
            notices=[notice for notice, is_so in notices.items() if is_so],
        )  # fmt: skip

    def _publish(self, port: Port, end: End) -> End:
        task, sources, files = requests.read(self._work), {}, list(end.outcome.files)
        for sink in task.sinks:
            if products.leads_outside(str(self._bench), "ml" + sink.path[len(requests.ROOT) :]):
                raise BadInput(f"a link leads {sink.path} out of {requests.ROOT}")
            made = buckets.files(self._here(sink.path))
            for wanted in (f for f in self._work.property_files if f.output == sink.name):
                if (path := made.get(os.path.normpath(wanted.path))) is None:
                    raise BadInput(f"it left no property file {wanted.file_name}")
                with open(path, "rb") as file:
                    digest, size = port.put_file(file)
                files.append(File("output", wanted.file_name, size, digest))
            if not sink.is_archive:
                for name, path in made.items():
                    sources[buckets.path_of(f"{sink.uri}/{name}", self._maps)] = path
            elif made:
                buckets.pack(self._here(sink.path), archive := f"{self._bench}/{sink.name}.tgz")
                sources[buckets.path_of(sink.uri, self._maps)] = archive
        final = {}
        if definitions := _metrics(task):
            with open(f"{self._bench}/log", errors="replace") as log:
                final = {k: v[-1] for k, v in describing.metrics(definitions, log).items()}
        if not self.is_wanted:
            raise BadInput("it was cancelled before its outputs were stored")
        buckets.publish(sources)
        properties = describing.describe(self._work, end.started_at or end.at, end.at, final)
        outputs = {sink.uri: self._digest(sink.uri) for sink in task.sinks}
        done = Done(Raw(json.encode(properties)), self._inputs, outputs)
        return answer(port, end, done, tuple(files))


def _metrics(task: requests.Task) -> list[shapes.Metric]:
    if isinstance(task.request, shapes.Training):
        return task.request.algorithm_specification.metric_definitions
    return []


def answer(port: Port, end: End, done: Done, files: tuple[File, ...] = ()) -> End:
    result = Raw(encoded := json.encode(done))
    if len(encoded) > _INLINE_RESULT:
        digest, size = port.put_file(io.BytesIO(encoded))
        result, files = NO_RESULT, (*files, File("result", "done", size, digest))
    return replace(end, outcome=replace(end.outcome, files=files, result=result))
