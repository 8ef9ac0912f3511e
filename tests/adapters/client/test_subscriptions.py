"""Durable named subscriptions."""

import subprocess
import sys
import threading
import time
from contextlib import closing
from itertools import islice

import pytest

from jobledger import BadInput, JobSpec, NotFound, Refused
from jobledger.domain.errors import Forbidden, Unauthenticated
from jobledger.engine.messages import SiteChange

TRUE = JobSpec(command="true")
with_own_server = pytest.mark.parametrize("way", ["direct"])


def rest(ledger, name="s", **options):
    return list(ledger.subscribe(name, follow=False, **options))


def test_it_gives_what_audit_gives_and_goes_on_from_its_position(ledger):
    ledger.submit_many([TRUE] * 1300)
    assert rest(ledger) == list(ledger.audit())
    assert rest(ledger) == []
    job = ledger.submit(TRUE)
    assert rest(ledger) == ledger.history(job.id)
    [listed] = ledger.subscriptions()
    assert (listed.name, listed.position, listed.lag) == ("s", ledger.port.head(), 0)


@pytest.mark.parametrize(
    "filters",
    [{"type": "cancelled"}, {"job": 2}, {"cause": "sanity"}, {"site": "local", "since": "1h ago"}],
)
def test_it_takes_audits_filters_and_moves_past_other_events(ledger, filters):
    ledger.submit_many([TRUE, TRUE, JobSpec(command="true", site="mars")])
    ledger.cancel(1)
    assert rest(ledger, **filters) == list(ledger.audit(**filters)) != []
    [listed] = ledger.subscriptions()
    assert (listed.lag, listed.filters.keys()) == (0, filters.keys())


def test_the_event_in_hand_comes_again_after_an_error(ledger):
    ledger.submit_many([TRUE] * 5)
    with pytest.raises(ZeroDivisionError):
        for event in ledger.subscribe("s"):
            assert 1 / (event.position - 7)
    assert rest(ledger)[0].position == 7


def test_a_killed_consumer_loses_nothing_and_repeats_little(ledger):
    ledger.submit_many([TRUE] * 20)
    program = """if True:
        import os, time, jobledger
        for event in jobledger.Ledger.open().subscribe("s"):
            time.sleep(1.1 if event.position == 10 else 0)
            if event.position == 15:
                os.kill(os.getpid(), 9)"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == -9
    assert 11 <= rest(ledger)[0].position <= 15


def test_a_new_name_starts_where_it_is_told_and_follows(ledger):
    ledger.submit(TRUE)
    with closing(ledger.subscribe("s", type="submitted", after="now")) as events:
        ledger.submit(TRUE)
        assert next(events).stream == "job-2"
        (timer := threading.Timer(0.3, ledger.submit, [TRUE])).start()
        assert next(events).stream == "job-3"
        timer.join()
    assert [event.stream for event in rest(ledger, type="submitted", after="now")] == ["job-3"]


def test_a_second_consumer_takes_over_and_the_first_is_told(ledger):
    ledger.submit_many([TRUE] * 5)
    first = ledger.subscribe("s")
    assert [event.position for event in islice(first, 3)] == [1, 2, 3]
    second = ledger.subscribe("s", follow=False)
    time.sleep(1)
    with pytest.raises(Refused, match="another consumer has taken"):
        next(first)
    assert list(second) == list(ledger.audit())
    idle = ledger.subscribe("s")
    rest(ledger)
    ledger.submit(TRUE)
    with pytest.raises(Refused, match="another consumer has taken"):
        next(idle)


def test_it_can_be_reset_and_dropped(ledger):
    ledger.submit(TRUE)
    running = ledger.subscribe("s")
    assert ledger.reset_subscription("s", after="now").lag == 0
    with pytest.raises(Refused, match="reset"):
        next(running)
    ledger.reset_subscription("s", after=2)
    assert rest(ledger)[0].position == 3
    ledger.drop_subscription("s")
    for call in (ledger.drop_subscription, ledger.reset_subscription):
        with pytest.raises(NotFound, match="no subscription 's'"):
            call("s")


def test_bad_input_is_refused_at_once(ledger):
    for name, options in (("a b", {}), ("s", {"type": "nope"}), ("s", {"after": 999})):
        with pytest.raises(BadInput):
            ledger.subscribe(name, **options)
    with pytest.raises(TypeError, match="no event filter 'types'"):
        ledger.subscribe("s", types="failed")
    assert ledger.subscriptions() == []


@with_own_server
def test_a_name_is_its_identitys_own_and_shows_only_what_they_may_see(ledger, served):
    ledger.port.set_site(SiteChange("local", allow=("ann",)))
    ann, bob = (served.open(ledger.create_token(n, "submitter").token) for n in ("ann", "bob"))
    ann.submit(JobSpec(command="true", env={"KEY": "hunter2"}))
    seen = [rest(each, type="submitted")[0].data["spec"]["env"]["KEY"] for each in (ann, bob)]
    assert seen == ["hunter2", "(hidden)"]
    assert [each.owner for each in bob.subscriptions()] == ["bob"]
    for attempt in (
        lambda: bob.subscriptions(everyone=True),
        lambda: bob.reset_subscription("s", owner="ann"),
        lambda: bob.drop_subscription("s", owner="ann"),
    ):
        with pytest.raises(Forbidden):
            attempt()
    served.open().drop_subscription("s", owner="ann")
    assert [each.owner for each in ledger.subscriptions(everyone=True)] == ["bob"]
    events = bob.subscribe("s")
    (timer := threading.Timer(0.3, ledger.revoke_token, ["bob"])).start()
    with pytest.raises(Unauthenticated):
        next(events)
    timer.join()


@with_own_server
def test_it_outlives_a_killed_server(ledger, served):
    def come_back():
        ledger.submit(TRUE)
        served.start()

    ledger.submit(TRUE)
    with closing(served.open().subscribe("s", type="submitted")) as events:
        assert next(events).stream == "job-1"
        served.process.kill()
        served.process.wait()
        (timer := threading.Timer(0.5, come_back)).start()
        assert next(events).stream == "job-2"
        timer.join()


@with_own_server
def test_it_outlives_a_database_that_turns_it_away(ledger, server, sql):
    def come_back():
        server.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
        ledger.submit(TRUE)

    ledger.submit(TRUE)
    [(name,)] = sql("SELECT current_database()")
    with closing(ledger.subscribe("s", type="submitted")) as events:
        assert next(events).stream == "job-1"
        server.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
        server.execute(
            f"SELECT pg_terminate_backend(pid, 1000) FROM pg_stat_activity WHERE datname = '{name}'"
        )
        (timer := threading.Timer(1, come_back)).start()
        assert next(events).stream == "job-2"
        timer.join()
