"""The log as server-sent events."""

import asyncio
import json
import socket
import time
from contextlib import ExitStack, closing
from types import SimpleNamespace

import psutil
import pytest

from jobledger import JobSpec
from jobledger.adapters.http.server import event_stream
from jobledger.adapters.http.server.hub import News
from jobledger.engine.messages import AuditQuery

TRUE = JobSpec(command="true")


class Reader:
    """Keeps the last id, as a browser does."""

    def __init__(self, api, query="", last=None):
        headers = {} if last is None else {"Last-Event-ID": last}
        self.answer = api.send(f"GET /v1/events/stream?{query}", stream=True, headers=headers)
        assert self.answer.headers["content-type"] == "text/event-stream", self.answer.text
        self.blocks = self._blocks()
        next(self.blocks)

    def _blocks(self):
        text = b""
        for piece in self.answer.iter_content(None):
            *whole, text = (text + piece).split(b"\n\n")
            for block in whole:
                fields = dict(line.split(": ", 1) for line in block.decode().split("\n"))
                self.last = fields.get("id") or self.last
                yield fields

    def take(self, count):
        found = []
        while len(found) < count:
            if "data" in (block := next(self.blocks)):
                found.append(json.loads(block["data"]))
                assert block["id"] == str(found[-1]["position"])
        return found


def bare_reader(served, api, query=""):
    """A socket that has read no more than its status."""
    link = socket.create_connection(("127.0.0.1", served.port), 30)
    request = f"GET /v1/events/stream?{query} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer "
    link.sendall(f"{request}{api.token}\r\n\r\n".encode())
    return link, int(link.recv(12)[9:])


def test_a_stream_begins_now_or_where_it_is_told_and_keeps_to_its_filters(ann, ledger):
    ledger.submit(JobSpec(command="true", env={"KEY": "hunter2"}))
    now, whole = Reader(ann, "type=submitted"), Reader(ann, "after=0")
    since = Reader(ann, "since=1h ago&type=submitted")
    ledger.submit(TRUE)
    assert now.take(1)[0]["stream"] == "job-2"
    assert [event["stream"] for event in since.take(2)] == ["job-1", "job-2"]
    events = whole.take(ledger.port.head())
    assert events == list(ann.all("GET /v1/events")) and "hunter2" not in repr(events)
    ann.refusal("GET /v1/events/stream?type=nonsense")
    ann.refusal("GET /v1/events/stream", headers={"Last-Event-ID": "x"})
    ann.refusal("GET /v1/events/stream?after=9999", status=409)


@pytest.mark.parametrize("stop", ["terminate", "kill"])
def test_a_restart_leaves_no_gap_and_no_repeat(ann, ledger, served, stop):
    reader, quiet = Reader(ann, "after=0"), Reader(ann, "type=cancelled")
    ledger.submit_many([TRUE] * 400)
    seen = reader.take(450)
    getattr(served.process, stop)()
    served.process.wait(5)
    if stop == "terminate":
        seen += [json.loads(block["data"]) for block in reader.blocks if "data" in block]
    ledger.cancel(1)
    served.start()
    reader = Reader(ann, "after=0", reader.last)
    assert Reader(ann, "type=cancelled", quiet.last).take(1)[0]["stream"] == "job-1"
    ledger.submit(TRUE)
    seen += reader.take(ledger.port.head() - len(seen))
    assert [event["position"] for event in seen] == list(range(1, ledger.port.head() + 1))


def test_a_stream_ends_with_its_token(ann, ledger):
    reader = Reader(ann)
    ledger.revoke_token("ann")
    ledger.submit(TRUE)
    [block] = reader.blocks
    assert (block["event"], json.loads(block["data"])["status"]) == ("end", 401)


def test_idle_readers_cost_next_to_nothing_and_get_keep_alives(client, served):
    ann = client("ann")
    readers = [Reader(ann) for _ in range(100)]
    brief = Reader(client("cat", expires="3s"), "type=cancelled")
    assert all(reader.take(1)[0]["type"] == "token.granted" for reader in readers)
    server, began = psutil.Process(served.process.pid), time.monotonic()
    before = sum(server.cpu_times()[:2])
    for reader in readers:
        assert next(reader.blocks) == {"": "keep-alive", "id": reader.last}
    share = (sum(server.cpu_times()[:2]) - before) / (time.monotonic() - began)
    print(f"{share:.1%} of a core")
    assert share < 0.05
    assert "expired" in next(brief.blocks)["data"]


def test_streams_are_capped_and_one_that_is_closed_makes_room(client, served, eventually):
    ann, bob, cat = map(client, ("ann", "bob", "cat"))
    with ExitStack() as stack:

        def status(api):
            link, found = bare_reader(served, api)
            stack.enter_context(link)
            return found

        first, _ = bare_reader(served, ann)
        for api, room in ((ann, 199), (bob, 200), (cat, 100)):
            assert [status(api) for _ in range(room + 1)] == [200] * room + [429]
        assert "200 streams" in cat.refusal("GET /v1/events/stream", status=429)
        first.close()
        eventually(lambda: status(cat) == 200)


def test_a_reader_that_takes_nothing_holds_little_memory(ann, ledger, served):
    ledger.submit_many([JobSpec(command=["echo", "x" * 10_000])] * 4000)
    server = psutil.Process(served.process.pid)
    reader = Reader(ann, "after=0")
    assert len(reader.take(ledger.port.head())) > 8000
    before = server.memory_info().rss
    with ExitStack() as stack:
        for _ in range(10):
            stack.enter_context(closing(bare_reader(served, ann, "after=0")[0]))
        time.sleep(3)
        # The log is 40 MB, ten times over.
        assert server.memory_info().rss - before < 120 << 20


def test_a_reader_that_takes_nothing_is_dropped(ledger, monkeypatch):
    monkeypatch.setattr(event_stream, "PATIENCE", 0.05)
    ledger.submit(TRUE)
    readers, sent = event_stream.Readers(), []

    async def use(work):
        return work(ledger.port)

    async def send(message):
        sent.append((message["type"], len(readers)))
        if message["type"] == "http.response.body":
            await asyncio.Event().wait()

    hub = SimpleNamespace(events=News(), is_closing=False)
    who = SimpleNamespace(token=SimpleNamespace(id="a"), use=use)
    stream = event_stream.EventStream(hub, readers, who, AuditQuery(), 0)
    asyncio.run(asyncio.wait_for(stream({}, asyncio.Event().wait, send), 10))
    assert sent == [("http.response.start", 1), ("http.response.body", 1)] and not len(readers)
