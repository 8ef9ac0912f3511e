"""This part of the port, answered straight from PostgreSQL."""

from collections.abc import Callable, Iterator

from jobledger.domain import retention
from jobledger.domain.errors import BadInput, Refused
from jobledger.domain.policy import ranges
from jobledger.domain.quantities import SECOND
from jobledger.domain.retention import Term
from jobledger.engine.retention.port import Cleaned
from jobledger.projections import removals
from jobledger.store.database import Database

#: Workers do not act on a term until it has stood for this long, so that a slip can be taken back.
TRIAL_PERIOD = 3600 * SECOND
_BETWEEN_PASSES = 3600 * SECOND
#: A pass that has made no step for this long was abandoned.
_PATIENCE = 120 * SECOND
#: For how long a worker cleans at a time.
_STINT = SECOND // 4


class RetentionService:
    """Cleaning loads only when there is some to do, so that a worker pays nothing for it."""

    def __init__(self, database: Database, set_up: Callable[[], Database]) -> None:
        self._database, self._set_up = database, set_up
        self._pass: Iterator[None] | None = None

    def clean(self, dry_run: bool, supposing: dict[str, float | None]) -> Cleaned:
        from jobledger.engine.retention.cleaning import Cleaning, PolicyMovedError

        if supposing and not dry_run:
            raise BadInput(
                "only a dry run may suppose settings: make them with `jobledger policy set`"
            )
        database = self._set_up()
        terms = removals.terms(database)
        for name, keep in supposing.items():
            if name not in retention.SETTINGS:
                choices = ", ".join(retention.SETTINGS)
                raise BadInput(f"there is no retention setting {name!r}: choose from {choices}")
            ranges.check(name, keep)
            terms.pop(name, None)
            terms |= {} if keep is None else {name: Term(name, keep, "", database.now())}
        if not (terms or dry_run):
            raise Refused(
                "no retention policy is set, so everything is kept: set one, as in "
                "`jobledger policy set keep_output=90d`"
            )
        cleaning = Cleaning(database, terms, dry_run)
        try:
            for _ in cleaning.steps():
                pass
        except PolicyMovedError:
            raise Refused("the retention policy changed meanwhile, so cleaning stopped") from None
        return cleaning.result

    def keep_up(self) -> bool:
        steps, self._pass = self._pass or self._begin(), None
        if steps is None:
            return False
        from jobledger.engine.retention.cleaning import PolicyMovedError

        try:
            until = self._database.now() + _STINT
            while self._database.now() < until:
                next(steps)
            self._pass = steps
        except (StopIteration, PolicyMovedError):
            pass
        rest = _PATIENCE if self._pass else _BETWEEN_PASSES
        self._database.rows("UPDATE jobledger.cleaning SET due_at = jobledger.clock() + %s", [rest])
        return self._pass is not None

    def _begin(self) -> Iterator[None] | None:
        """Two passes at once would do no harm, but one is enough."""
        database, terms = self._database, removals.terms(self._database)
        if not terms or any(database.now() - term.set_at < TRIAL_PERIOD for term in terms.values()):
            return None
        claim = """UPDATE jobledger.cleaning SET due_at = jobledger.clock() + %s
                   WHERE due_at <= jobledger.clock() RETURNING true"""
        if not database.value(claim, [_PATIENCE]):
            return None
        from jobledger.engine.retention.cleaning import Cleaning

        return Cleaning(database, terms, dry_run=False).steps()
