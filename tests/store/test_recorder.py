import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from uuid import uuid4

import pytest
from eventsourcing.tests import persistence

from jobledger.domain.job.spec import Spec
from jobledger.store.database import Database
from jobledger.store.recorder import Recorder

FOLLOWER = Path(__file__).parents[2] / "examples" / "follower.py"
TRUE = Spec(command=("true",))


class TestTheLibrarysOwnSuite(persistence.ApplicationRecorderTestCase):
    @pytest.fixture(autouse=True)
    def _empty_log(self, db):
        self.database, self.recorders = Database(db), []
        self.database.set_up(lambda: None)
        yield
        for each in (*self.recorders, self.database):
            each.close()

    def create_recorder(self):
        self.recorders.append(Recorder(self.database))
        return self.recorders[-1]

    def new_originator_id(self):
        return f"test-{uuid4()}"

    def test_insert_subscribe(self):
        self.optional_test_insert_subscribe()


def test_a_stock_follower_reads_the_log_and_resumes_where_it_stopped(ledger, db):
    def follow():
        argv = [sys.executable, FOLLOWER, db, "--once"]
        lines = subprocess.check_output(argv, text=True, timeout=60).splitlines()
        return [tuple(line.split()[:3]) for line in lines]

    def events(after):
        return [(str(e.position), e.stream, e.type) for e in ledger.audit(after=after)]

    ledger.submit(TRUE)
    assert follow() == events(0)
    head = ledger.port.head()
    ledger.cancel(1)
    assert follow() == events(head) == [(str(head + 1), "job-1", "job.cancelled")]
    assert "import jobledger" not in FOLLOWER.read_text()
    assert "from jobledger" not in FOLLOWER.read_text()


@pytest.fixture
def next_position(ledger, db):
    """Gives the position of the next event, from a subscription that has caught up."""
    ledger.submit(TRUE)
    recorder = Recorder(Database(db))
    with ThreadPoolExecutor() as pool, recorder.subscribe(gt=ledger.port.head()) as subscription:

        def take():
            return pool.submit(next, subscription).result(30).id

        ledger.hold(1)
        assert take() == ledger.port.head()
        time.sleep(0.3)
        yield take
    recorder.close()


def test_a_subscription_survives_a_lost_connection(ledger, sql, next_position):
    for change in (ledger.release, ledger.hold):
        sql(
            """SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity
               WHERE datname = current_database() AND pid <> pg_backend_pid()"""
        )
        change(1)
        assert next_position() == ledger.port.head()


def test_a_subscription_survives_a_lost_notify(ledger, sql, next_position):
    head = ledger.port.head()
    sql(
        """INSERT INTO jobledger.ledger_events
               (notification_id, originator_id, originator_version, topic, state)
           VALUES (%s, 'quiet', 1, 'quiet', '')""",
        [head + 1],
    )
    assert next_position() == head + 1
