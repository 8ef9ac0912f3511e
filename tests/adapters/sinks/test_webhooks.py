"""Webhooks, from `webhook add` to a receiver."""

import base64
import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from itertools import groupby
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pytest
from cloudevents.core.bindings.http import HTTPMessage, from_http_event
from standardwebhooks import Webhook, WebhookVerificationError

from jobledger import BadInput, JobSpec, Ledger, NotFound, Refused
from jobledger.domain.errors import Forbidden
from tests.conftest import REPOSITORY, Served, both_ways

TRUE = JobSpec(command="true")


def caught_up(ledger, name="hook"):
    return lambda: ledger.webhook(name).lag == 0


def test_a_receiver_that_was_down_gets_every_event_in_order_across_a_kill(
    ledger, served, inbox, eventually
):
    def respond(handler):
        if len(receiver.requests) == 100:
            served.process.kill()
            served.process.wait()
        handler.answer()

    receiver = inbox(respond)
    secret = ledger.add_webhook("hook", receiver.url, after=0, timeout="1s").secret
    ledger.submit_many([TRUE] * 50)
    ledger.work(until_idle=True)
    eventually(lambda: ledger.webhook("hook").failures >= 2)
    hook = ledger.webhook("hook")
    assert (hook.state, hook.position, hook.lag) == ("failing", 0, ledger.port.head())
    assert hook.last_error == "event 1: Connection refused"

    receiver.up()
    eventually(lambda: served.process.returncode)
    ledger.submit_many([TRUE] * 5)
    served.start()
    eventually(caught_up(ledger))
    # Only the event whose answer the killed server never saw comes twice.
    assert receiver.positions == [*range(1, 101), *range(100, ledger.port.head() + 1)]
    assert receiver.requests[99].body == receiver.requests[100].body
    for request in receiver.requests:
        assert Webhook(secret).verify(request.body, request.headers)
    assert (ledger.webhook("hook").state, ledger.webhook("hook").failures) == ("active", 0)


def test_a_delivery_is_a_signed_cloudevent_of_a_chosen_type(ledger, served, inbox, cli, eventually):
    receiver = inbox().up()
    ledger.submit(TRUE)
    secret = cli("webhook", "add", "hook", receiver.url, "--type", "succeeded").stdout.strip()
    ledger.work(until_idle=True)
    eventually(caught_up(ledger))
    [request], [recorded] = receiver.requests, cli.json("audit", "--type", "job.succeeded")
    event = from_http_event(HTTPMessage(request.headers, request.body))
    assert request.headers["content-type"] == "application/cloudevents+json"
    assert (event.get_specversion(), event.get_type()) == ("1.0", "jobledger.job.succeeded")
    assert event.get_source() == f"urn:uuid:{next(ledger.audit()).data['uuid']}"
    assert (event.get_subject(), event.get_id()) == ("job-1", request.headers["webhook-id"])
    assert event.get_time() == ledger.history(1)[-1].occurred_at
    assert int(event.get_extension("sequence")) == recorded["position"]
    assert Webhook(secret).verify(request.body, request.headers)["data"] == recorded
    with pytest.raises(WebhookVerificationError):
        Webhook(secret).verify(request.body.replace(b"job-1", b"job-2"), request.headers)


def test_environments_and_results_are_sent_only_on_request(ledger, served, inbox, eventually):
    plain, trusted = inbox().up(), inbox().up()
    ledger.add_webhook("plain", plain.url)
    ledger.add_webhook("trusted", trusted.url, with_private=True)
    ledger.submit(JobSpec(function="os:getenv", args=["KEY"], env={"KEY": "hunter2"}))
    ledger.work(until_idle=True)
    eventually(lambda: [hook.lag for hook in ledger.webhooks()] == [0, 0])
    for receiver, count in ((plain, 0), (trusted, 2)):
        sent = b"".join(request.body for request in receiver.requests).decode()
        assert "KEY" in sent and sent.count("hunter2") == count
        assert (os.environ["PATH"] in sent) == bool(count)


def test_no_secret_part_reaches_the_log_a_viewer_or_the_servers_stderr(
    ledger, cli, inbox, sql, eventually, capfd
):
    served = Served(cli, "--log-level", "debug")
    receiver = inbox(lambda handler: handler.send_error(500, handler.path)).up()
    url = receiver.url.replace("//", "//ann:pass%2Fhunter2@") + "/hunter2?key=hunter2"
    [made] = cli.json("webhook add", "hook", "-", input=f"\ufeff{url}\r\n", env=served.env())
    eventually(lambda: ledger.webhook("hook").failures)
    assert receiver.requests[0].path == "/hunter2?key=hunter2"
    basic = receiver.requests[0].headers["Authorization"]
    assert base64.b64decode(basic.removeprefix("Basic ")) == b"ann:pass/hunter2"
    listed = cli("webhook", "list").stdout
    assert "//***@127" in listed and "it answered 500" in listed and "failing" in listed
    assert made["secret"] not in cli("webhook", "list", "--json").stdout

    for role in ("viewer", "submitter"):
        other = served.open(ledger.create_token("vic", role).token)
        for attempt in (other.webhooks, lambda o=other: o.add_webhook("mine", receiver.url)):
            with pytest.raises(Forbidden):
                attempt()
    ledger.remove_webhook("hook", reason="done")
    added, removed = other.audit(type="webhook.*")
    assert (added.stream, added.data["origin"]) == ("webhook-hook", receiver.url)
    assert (removed.type, removed.data) == ("webhook.removed", {"reason": "done"})
    logged = capfd.readouterr().err
    assert "did not take event" in logged
    stored = repr(sql("TABLE jobledger.ledger_events") + sql("TABLE jobledger.webhooks"))
    for text in (logged, stored):
        assert "hunter2" not in text and made["secret"][6:] not in text


def test_a_dead_receiver_delays_no_other(ledger, served, inbox, eventually):
    released = threading.Event()
    dead, alive = inbox(lambda _: released.wait(60)).up(), inbox().up()
    for number in range(12):
        ledger.add_webhook(f"dead-{number}", dead.url, timeout="60s")
    eventually(lambda: len(dead.requests) == 12)
    ledger.add_webhook("hook", alive.url, after=0)
    ledger.submit_many([TRUE] * 10)
    eventually(caught_up(ledger), 15)
    assert (len(dead.requests), len(alive.requests)) == (12, ledger.port.head())
    served.process.terminate()
    assert served.process.wait(15) in (0, -signal.SIGTERM)
    released.set()


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL, signal.SIGSTOP])
def test_one_server_delivers_at_a_time_and_another_takes_over(
    ledger, served, cli, inbox, eventually, ending
):
    receiver = inbox(lambda handler: time.sleep(0.02) or handler.answer()).up()
    ledger.add_webhook("hook", receiver.url, after=0, timeout="1s")
    eventually(caught_up(ledger))
    Served(cli)
    ledger.submit_many([TRUE] * 100)
    eventually(lambda: len(receiver.requests) > 100)
    served.process.send_signal(ending)
    if ending == signal.SIGSTOP:
        eventually(lambda: len(receiver.requests) > 120)
        served.process.send_signal(signal.SIGCONT)
    eventually(caught_up(ledger))
    positions, head = receiver.positions, ledger.port.head()
    assert [position for position, _ in groupby(positions)] == list(range(1, head + 1))
    assert len(positions) <= head + (ending != signal.SIGTERM)


def test_delivery_outlives_lost_connections_to_the_database(ledger, served, inbox, sql, eventually):
    receiver = inbox(lambda handler: time.sleep(0.005) or handler.answer()).up()
    ledger.submit_many([TRUE] * 100)
    ledger.add_webhook("hook", receiver.url, after=0)
    for count in (20, 60, 100):
        eventually(lambda count=count: len(receiver.requests) > count)
        sql("""SELECT pg_terminate_backend(pid, 1000) FROM pg_stat_activity
               WHERE datname = current_database() AND pid <> pg_backend_pid()""")
    eventually(caught_up(ledger))
    assert [each for each, _ in groupby(receiver.positions)] == [e.position for e in ledger.audit()]


def test_an_operator_can_hurry_skip_and_repeat(ledger, served, inbox, cli, eventually):
    def respond(handler):
        is_poison = receiver.positions[-1] == 2
        handler.answer(400, Retry_After=600) if is_poison else handler.answer()

    receiver = inbox(respond).up()
    ledger.add_webhook("hook", receiver.url, after=0)
    eventually(lambda: ledger.webhook("hook").failures)
    time.sleep(1.5)
    assert receiver.positions == [1, 2]
    assert "event 2: it answered 400 Bad Request" in cli("webhook", "retry", "hook").stdout
    eventually(lambda: ledger.webhook("hook").failures == 2)
    cli("webhook", "reset", "hook", "--after", 2)
    eventually(caught_up(ledger))
    assert receiver.positions == [1, 2, 2, *range(3, ledger.port.head() + 1)]
    assert "(past) event 2" in cli("webhook", "list").stdout
    receiver.requests.clear()
    ledger.reset_webhook("hook", after=3)
    eventually(caught_up(ledger))
    assert receiver.positions == list(range(4, ledger.port.head() + 1))


def test_removing_a_webhook_stops_it_in_mid_page(ledger, served, inbox, eventually):
    removed = threading.Event()
    receiver = inbox(lambda handler: removed.wait(30) and handler.answer()).up()
    ledger.add_webhook("hook", receiver.url, after=0)
    eventually(lambda: receiver.requests)
    assert ledger.remove_webhook("hook").position == 0
    successor = inbox().up()
    ledger.add_webhook("hook", successor.url, after=0)
    removed.set()
    eventually(caught_up(ledger))
    assert (receiver.positions, len(successor.requests)) == ([1], ledger.port.head())


def test_an_old_secret_signs_too_until_its_overlap_ends(ledger, served, inbox, cli, eventually):
    def signers():
        eventually(caught_up(ledger))
        _, headers, body, _ = receiver.requests[-1]
        for secret in secrets:
            try:
                yield bool(Webhook(secret).verify(body, headers))
            except WebhookVerificationError:
                yield False

    receiver = inbox().up()
    secrets = [ledger.add_webhook("hook", receiver.url).secret]
    secrets.append(cli("webhook", "rotate", "hook").stdout.strip())
    assert list(signers()) == [True, True]
    secrets.append(ledger.rotate_webhook("hook", overlap="0s").secret)
    ledger.submit(TRUE)
    assert list(signers()) == [False, False, True]


@both_ways
def test_bad_input_is_refused_and_leaves_nothing(ledger, inbox):
    url = inbox().url
    port = url.rpartition(":")[2]
    for name, address, options, said in [
        ("hook", "", {}, "ASCII"),
        ("hook", f"{url}/é", {}, "percent-encode"),
        ("hook", f"{url}/a\r\nX: y", {}, "no space"),
        ("hook", f"{url}/a#b", {}, "%23"),
        ("hook", url.replace("http", "ftp"), {}, "such as https"),
        ("hook", f"127.0.0.1:{port}", {}, "such as https"),
        ("hook", f"{url}99999", {}, "such as https"),
        ("hook", "http:///path", {}, "such as https"),
        ("hook", "http://[", {}, "such as https"),
        (url, "hook", {}, "a feed's name"),
        ("", url, {}, "a feed's name"),
        ("hook", url, {"type": "job.faild"}, "no event type 'job.faild'"),
        ("hook", url, {"after": 10**30}, "no position"),
        ("hook", url, {"after": -1}, "no position"),
        ("hook", url, {"after": "end"}, "not a position"),
        ("hook", url, {"timeout": "2h"}, "from 1 to 60 seconds"),
    ]:
        with pytest.raises(BadInput, match=said):
            ledger.add_webhook(name, address, **options)
    for call in (
        ledger.webhook,
        ledger.remove_webhook,
        ledger.retry_webhook,
        ledger.rotate_webhook,
    ):
        with pytest.raises(NotFound, match="no webhook hook"):
            call("hook")
    assert ledger.webhooks() == list(ledger.audit(type="webhook.*")) == []
    ledger.add_webhook("hook", url)
    with pytest.raises(Refused, match="already"):
        ledger.add_webhook("hook", url)


def test_a_restored_ledger_sends_nothing_until_a_webhook_is_added_again(ledger, cli, server, inbox):
    url = inbox().url
    ledger.add_webhook("hook", f"{url}/hunter2")
    assert "is `jobledger serve` running?" in cli("webhook", "list").stderr
    cli("export", "ledger.jsonl")
    other = server.create()
    cli("restore", "ledger.jsonl", "--db", other)
    with Ledger.open(other) as restored:
        assert [(hook.state, hook.url) for hook in restored.webhooks()] == [("void", url)]
        with pytest.raises(Refused, match="add it again"):
            restored.rotate_webhook("hook")
        assert restored.add_webhook("hook", url).state == "unserved"
    cli("verify", "--db", other)
    server.drop(other)


def test_the_rest_routes_manage_a_webhook(ledger, served, inbox):
    def call(method, path, body=None, token=served.token):
        request = Request(f"{served.url}/v1/webhooks{path}", method=method)
        request.add_header("Authorization", f"Bearer {token}")
        try:
            answer = urlopen(request, body and json.dumps(body).encode())
        except HTTPError as error:
            answer = error
        with answer:
            return answer.status, json.load(answer)

    wanted = {"name": "hook", "url": inbox().url, "types": ["failed"], "after": 1}
    assert call("POST", "", wanted, ledger.create_token("vic", "viewer").token)[0] == 403
    assert call("POST", "", wanted | {"typs": []})[0] == 400
    status, made = call("POST", "", wanted)
    assert (status, made["position"], made["secret"][:6]) == (201, 1, "whsec_")
    assert call("POST", "", wanted)[0] == 409
    [listed] = call("GET", "")[1]["items"]
    assert listed.keys() == call("GET", "/hook")[1].keys() == made.keys() - {"secret"}
    assert call("POST", "/hook/rotate")[1]["secret"] != made["secret"]
    assert call("POST", "/hook/reset", {"after": "now"})[1]["lag"] <= 1
    assert call("POST", "/hook/retry")[0] == call("DELETE", "/hook?reason=done")[0] == 200
    assert call("GET", "/hook")[0] == 404
    types = [event.type.removeprefix("webhook.") for event in ledger.audit(type="webhook.*")]
    assert types == ["added", "rotated", "reset", "removed"]


def test_the_example_receiver_prints_each_event(ledger, served):
    with socket.socket() as kept:
        # Bound and not listening, it keeps the port from anybody but the example.
        kept.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        kept.bind(("127.0.0.1", 0))
        port = kept.getsockname()[1]
        made = ledger.add_webhook("hook", f"http://127.0.0.1:{port}/", type="job.submitted")
        command = [sys.executable, REPOSITORY / "examples/receiver.py", "--port", str(port)]
        env = os.environ | {"WEBHOOK_SECRET": made.secret}
        with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as example:
            try:
                ledger.submit(TRUE)
                assert example.stdout.readline().endswith(" jobledger.job.submitted job-1\n")
            finally:
                example.kill()
