"""Feeds behind PgBouncer, where no session lasts and no notice comes."""

from contextlib import closing

import pytest

from jobledger import JobSpec
from tests.conftest import Served
from tests.test_operations import db, pooled  # noqa: F401


@pytest.mark.parametrize("pooled", ["transaction"], indirect=True)
@pytest.mark.usefixtures("pooled")
def test_two_servers_deliver_once_and_a_subscription_follows(cli, ledger, inbox, eventually):
    receiver = inbox().up()
    Served(cli), Served(cli)
    ledger.add_webhook("hook", receiver.url, after=0)
    with closing(ledger.subscribe("s", type="submitted")) as events:
        for _ in range(20):
            assert f"job-{ledger.submit(JobSpec(command='true')).id}" == next(events).stream
    eventually(lambda: ledger.webhook("hook").lag == 0)
    assert receiver.positions == list(range(1, ledger.port.head() + 1))
