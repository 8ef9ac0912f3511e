"""What a token may submit, and in whose name."""

from collections.abc import Sequence

from msgspec.structs import replace

from jobledger.domain.errors import BadInput, Forbidden
from jobledger.domain.job.spec import Spec
from jobledger.domain.job.state import Job
from jobledger.domain.ledger import Context
from jobledger.engine import messages as m
from jobledger.engine.access import user_directories, vetting
from jobledger.engine.access.rules.bearer import Bearer


class SubmittingRules(Bearer):
    def submit(self, submission: m.Submission) -> list[Job]:
        self._vet(submission.specs, list(submission.files.values()))
        if not 0 <= submission.key_index < 1 << 30:
            raise BadInput("a key may cover a billion jobs at most")
        return self._engine.submit(replace(submission, context=self._context(submission.context)))

    def _context(self, context: Context) -> Context:
        return replace(context, user=self._name, group=self._token.grant.group or self._name)

    def _vet(self, specs: Sequence[Spec], files: Sequence[m.LocalFiles]) -> None:
        for spec in specs:
            vetting.spec(spec)
        if self._is_operator:
            return
        group = self._token.grant.group or self._name
        for owner, its_group in {(spec.owner, spec.group) for spec in specs}:
            if owner not in (None, self._name) or its_group not in (None, group):
                raise Forbidden(
                    f"this token submits as {self._name} of group {group}, and only an operator "
                    "may name another owner or group"
                )
        top = max([spec.priority for spec in specs], default=0)
        if top > 0 and top > (most := self._engine.policy().max_priority):
            raise Forbidden(f"only an operator may give a priority above {most}")
        for spec in specs:
            if spec.input_sandbox or spec.input_data or spec.output_data:
                user_directories.check(spec, self._name)
        # The sanity check for this can be switched off.
        named = {n for spec in specs if spec.input_sandbox for n in spec.input_sandbox}
        names = {name for name in named if name[:3] == "SB:"} | {each.sandbox for each in files}
        for name in filter(None, names):
            if not self._engine.has_sandbox(self._name, name):
                raise Forbidden(f"{self._name} has no sandbox {name}: store it with `sandbox put`")
