"""Follow a ledger's log with the stock `eventsourcing` library, and nothing of Jobledger's.

    python examples/follower.py postgresql://user@host/name [--once]

It prints each event, and keeps its position in a table of its own, so the next run goes on from
there. With --once it stops at the end of the log; otherwise it waits for more.
"""

import argparse
import json

from eventsourcing.persistence import Tracking
from eventsourcing.postgres import (
    PostgresApplicationRecorder,
    PostgresDatastore,
    PostgresTrackingRecorder,
)

NAME = "jobledger"


def datastore(url: str, schema: str) -> PostgresDatastore:
    store = PostgresDatastore(
        "", "", "", "", "", schema=schema, originator_id_type="text", pool_size=2
    )
    # The library takes no connection string, but its pool does.
    store.pool.conninfo = url
    store.pool.kwargs = {"row_factory": store.pool.kwargs["row_factory"]}
    return store


def follow(url: str, once: bool) -> None:
    with datastore(url, "jobledger") as theirs, datastore(url, "public") as ours:
        log = PostgresApplicationRecorder(theirs, events_table_name="ledger_events")
        tracker = PostgresTrackingRecorder(ours, tracking_table_name="follower_position")
        tracker.create_table()
        position, head = tracker.max_tracking_id(NAME) or 0, log.max_notification_id() or 0
        if once and position >= head:
            return
        with log.subscribe(gt=position) as subscription:
            for event in subscription:
                envelope = json.dumps(json.loads(event.state))
                print(event.id, event.originator_id, event.topic, envelope, flush=True)
                tracker.insert_tracking(Tracking(NAME, event.id))
                if once and event.id >= head:
                    return


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Print a ledger's events.")
    parser.add_argument("url", help="a PostgreSQL connection string")
    parser.add_argument("--once", action="store_true", help="stop at the end of the log")
    follow(**vars(parser.parse_args()))
