"""The retention policy and what it has removed, read straight from the log."""

from jobledger.domain import retention
from jobledger.domain.event import Event, Fact
from jobledger.domain.policy.events import POLICY_STREAM
from jobledger.store import codec, log
from jobledger.store.database import Database

_LAST = """SELECT notification_id, originator_id, originator_version, topic, state
           FROM jobledger.ledger_events WHERE originator_id = %s AND topic = %s
           ORDER BY originator_version DESC LIMIT 1"""


def terms(database: Database) -> dict[str, retention.Term]:
    return retention.terms(log.read_stream(database, POLICY_STREAM))


def last(database: Database, stream: str, kind: type[Event]) -> Fact | None:
    return next(
        (codec.decode(*row).fact for row in database.rows(_LAST, [stream, kind.TYPE])), None
    )
