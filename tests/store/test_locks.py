"""A frozen client keeps a lock only for a while: these would hang, or give up, if it did not."""

import os
import signal
import subprocess
import sys

import pytest

from jobledger.domain.errors import Unreachable
from jobledger.domain.job.spec import Spec
from jobledger.store import locks
from jobledger.store.database import Database

TRUE = Spec(command=("true",))

FREEZING = """
import os, signal, sys
from jobledger.store import locks, log
from jobledger.store.database import Database
from jobledger.domain.event import Fact
from jobledger.domain.worker import WorkerLeft

database, batch = Database(os.environ["JOBLEDGER_DB"]), log.Batch()
batch.add("worker-frozen", 1, Fact(0, WorkerLeft("never committed")))
with locks.deciding(database):
    log.append(database, batch)
    if sys.argv[1] == "with an answer unread":
        database.send(b"SELECT repeat('x', 20000000)", [])
    os.kill(os.getpid(), signal.SIGSTOP)
"""


@pytest.mark.parametrize("moment", ["between statements", "with an answer unread"])
def test_others_get_past_a_stopped_process(ledger, moment):
    ledger.submit(TRUE)
    frozen = subprocess.Popen([sys.executable, "-c", FREEZING, moment])
    try:
        assert os.WSTOPSIG(os.waitpid(frozen.pid, os.WUNTRACED)[1]) == signal.SIGSTOP
        assert ledger.submit(TRUE).id == "2"
        assert ledger.cancel(1)[0].changed
    finally:
        frozen.kill()
        frozen.wait()
    assert list(ledger.audit(type="worker.left")) == []
    assert ledger.replay().events == ledger.port.head()


def test_a_client_idle_in_a_transaction_loses_its_lock_and_is_told(ledger, db):
    ledger.submit(TRUE)
    idle, changes = Database(db), []
    with pytest.raises(Unreachable), locks.deciding(idle):
        changes += ledger.cancel(1)
    assert changes[0].changed
    assert idle.value("SELECT 1") == 1
    idle.close()
