"""A step that is a plain job: it reads and writes its files where they lie."""

import os
from functools import cached_property

from msgspec import Raw
from msgspec.structs import replace

from jobledger.adapters.executors.local import environment, staging
from jobledger.adapters.steps import contents, shell_words
from jobledger.adapters.steps.step import Step, answer
from jobledger.domain.job.reports import End
from jobledger.domain.job.spec import Spec
from jobledger.domain.job.work import Done
from jobledger.domain.pipeline import preflight
from jobledger.engine.messages import Order
from jobledger.engine.port import Port

_NOT_SEEN = {"": contents.UNSEEN}
#: Seconds for which its container may heed SIGTERM. The local executor waits 5.
_GRACE = 3


class JobStep(Step):
    #: An adopted attempt's were seen only by another worker.
    _inputs = _NOT_SEEN
    _stamps: contents.Stamps | None = None

    def prepare(self) -> Order | Done:
        self._check()
        for name in (*self._work.writes, *self._kept()) if not self._is_far else ():
            self._reach.path(os.path.join(self._directory, name))
        self._stamps = contents.Stamps()
        self._inputs = self._digests(self._stamps)
        if cached := contents.hit(self._work, self._inputs, self._digest, self._kept()):
            return Done(cached=cached)
        return self.resume()

    def resume(self) -> Order:
        return replace(self.order, spec=self._plain_job())

    def finish(self, port: Port, end: End) -> End:
        files = end.outcome.files
        large = next((file.name for file in files if file.role == "result"), None)
        files = tuple(replace(f, role="output") if f.role == "result" else f for f in files)
        outputs = {name: self._digest(name) for name in (*self._work.writes, *self._kept())}
        properties = Raw(b'{"Result":%b}' % bytes(end.outcome.result))
        inputs = self._inputs | (_NOT_SEEN if self._have_inputs_changed() else {})
        return answer(port, end, Done(properties, inputs, outputs, None, large), files)

    @cached_property
    def _is_far(self) -> bool:
        """Its paths are another machine's."""
        has_ssh = "ssh" in map(str.lower, self._site.description.options)
        return self._executor == preflight.KUBERNETES or (self._remote is not None and has_ssh)

    @cached_property
    def _directory(self) -> str:
        spec = self.order.spec
        if staging.starts_afresh(spec) and not os.path.isabs(spec.chdir or ""):
            return os.devnull  # Its own files are in its sandbox, and so in its key.
        return os.path.join(self.order.context.directory, spec.chdir or "")

    def _kept(self) -> tuple[str, ...]:
        """Its `outputs` and property files. Of a sandbox's, only stored copies remain."""
        return self.order.spec.outputs if self._directory != os.devnull else ()

    def _digest(self, name: str, stamps: contents.Stamps | None = None) -> str:
        def visit(path: str) -> None:
            self._reach.path(path)
            if stamps:
                stamps.take(path)

        if self._is_far:
            return contents.UNSEEN
        if name in self._kept():
            return contents.matching(self._directory, name, visit)
        return contents.at(os.path.join(self._directory, name), visit)

    def _have_inputs_changed(self) -> bool:
        """Then nobody knows which contents the job saw, even if they were put back since."""
        if self._stamps is None or contents.UNSEEN in self._inputs.values():
            return False
        if self._stamps.have_moved():
            return True
        if self._stamps.are_fresh:
            return self._digests(None) != self._inputs
        return not set(self._names()[0]) <= self._inputs.keys()

    def _digests(self, stamps: contents.Stamps | None) -> dict[str, str]:
        if self._is_far or staging.input_lfns(self.order.spec):
            return _NOT_SEEN
        try:
            names, inherited = self._names()
        except shell_words.UnknowableError:
            return {name: self._digest(name) for name in self._work.reads} | _NOT_SEEN
        found = {name: self._digest(name, stamps) for name in names}
        if inherited:
            digest = contents.of_variables(inherited, self.order.context_digest)
            found[" ".join(f"${name}" for name in inherited)] = digest
        return found

    def _names(self) -> tuple[list[str], dict[str, str]]:
        """The files that it reads, and the variables that it uses and that are not in its key."""
        spec, work, variables = self.order.spec, self._work, self._variables()
        made = (*work.writes, *spec.outputs)
        written = tuple(os.path.normpath(os.path.join(self._directory, n)) + "/" for n in made)
        line = shell_words.Expansion(spec.command, variables)
        named = contents.named_files(self.order, self._directory, line, variables.get("PATH"))
        names = [*work.reads, *(path for path in named if not f"{path}/".startswith(written))]
        inherited = sorted(line.used - {"PWD", *(spec.env or ())})
        return names, {name: variables[name] for name in inherited}

    def _variables(self) -> dict[str, str]:
        """Those whose values are known before the job starts."""
        spec = self.order.spec
        given = environment.given(self.order, self._site) | (spec.env or {})
        return {
            name: value
            for name, value in given.items()
            if name not in spec.secrets and not name.startswith("JOBLEDGER_")
        } | {"PWD": os.path.normpath(self._directory)}

    def _plain_job(self) -> Spec:
        spec, placement = replace(self.order.spec, work=None), self._work.placement
        if not spec.image or (placement.on_host and not self._remote):
            return spec  # The local executor says itself that the image is not used.
        if self._executor == preflight.KUBERNETES:
            return replace(spec, image=placement.image(spec.image))
        if placement.on_host:
            notice = f"this machine's own programs are used, not the image {spec.image}"
            line = 'echo "jobledger: $0" >&2; exec "$@"'
            command = ("/bin/sh", "-c", line, notice, *spec.command) if spec.command else ()
            return replace(spec, image=None, command=command)
        return self._launched(spec, spec.image, command=spec.command, directory=".", grace=_GRACE)
