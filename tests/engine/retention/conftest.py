import hashlib

import pytest

from jobledger.domain.job.events import File, Outcome

EVERYTHING = {"keep_output": 0, "keep_sandboxes": 0, "keep_rerun_sandboxes": 0}


def printed(data, role="stdout", name=None):
    return File(role, name or role, len(data), hashlib.sha256(data).hexdigest())


def finish(worker, id, data, cause=None, attempt=1):
    """The attempt ends, having printed something small."""
    worker.end(id, attempt, cause, Outcome(files=(printed(data),)), contents=[data])


@pytest.fixture
def a_day_passes(sql):
    """For the stamps that keep a file which was just stored."""
    return lambda: sql("UPDATE jobledger.blobs SET wanted_at = wanted_at - 86400000000")


@pytest.fixture
def clean(ledger, a_day_passes):
    """Cleans with no delay, and checks that a dry run had said the same."""

    def run(**settings):
        ledger.set_policy(**settings)
        a_day_passes()
        head, foretold = ledger.port.head(), ledger.clean(dry_run=True)
        assert ledger.port.head() == head
        foretold.dry_run = False
        assert ledger.clean() == foretold
        return foretold

    return run


@pytest.fixture
def sandbox(ledger, workdir):
    def put(text):
        (workdir / text).write_text(text)
        return ledger.put_sandbox(text)

    return put


@pytest.fixture
def stored(ledger):
    return lambda: {each.name for each in ledger.port.sandboxes()}
