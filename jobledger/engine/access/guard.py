"""The port as one token may use it. An operation with no roles is refused to everybody."""

from collections.abc import Callable
from operator import attrgetter
from typing import Any

from jobledger.domain.errors import Forbidden
from jobledger.domain.site.state import Site
from jobledger.domain.token import Token
from jobledger.engine.access import vetting
from jobledger.engine.access.port import Identity
from jobledger.engine.access.roles import ROLES
from jobledger.engine.access.rules.experiments import ExperimentRules
from jobledger.engine.access.rules.feeds import FeedRules
from jobledger.engine.access.rules.files import FileRules
from jobledger.engine.access.rules.jobs import JobRules
from jobledger.engine.access.rules.pipelines import PipelineRules
from jobledger.engine.access.rules.working import WorkingRules
from jobledger.engine.imports.port import Delivery, Stored


class Guard(ExperimentRules, FeedRules, FileRules, JobRules, PipelineRules, WorkingRules):
    """A method that is named after an operation, with `_` for `.`, stands in for it."""

    def call(self, operation: str, arguments: dict[str, Any]) -> Any:
        permit(self._token, operation)
        rule = getattr(self, operation.replace(".", "_"), None)
        method: Callable[..., Any] = rule or attrgetter(operation)(self._engine)
        with self._engine.acting_as(self._name):
            return method(**arguments)

    def access_identity(self) -> Identity:
        return Identity(self._name, self._role, self._token.grant.site)

    def add_sites(self, wanted: dict[str, Any], user: str, update: bool) -> list[Site]:
        return self._engine.add_sites(wanted, self._name, update)

    def imports_deliver(self, delivery: Delivery) -> Stored:
        vetting.delivery(delivery)
        return self._engine.imports.deliver(delivery)


def permit(token: Token, operation: str) -> None:
    roles = ROLES.get(operation, ())
    if not roles:
        raise Forbidden(f"{operation} needs the database itself, and no token will do")
    if token.grant.role not in roles:
        raise Forbidden(
            f"{operation} takes the role {' or '.join(roles)}, and {token.grant.name}'s token has "
            f"the role {token.grant.role}"
        )
