"""Receivers of the tests' own, on loopback."""

import json
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import pytest


class Request(NamedTuple):
    path: str
    headers: dict
    body: bytes
    at: float

    @property
    def position(self):
        return json.loads(self.body)["data"]["position"]


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        inbox, body = self.server, self.rfile.read(int(self.headers["Content-Length"]))
        inbox.requests.append(Request(self.path, dict(self.headers), body, time.monotonic()))
        with suppress(OSError):
            inbox.respond(self)

    do_GET = do_POST

    def answer(self, status=204, **headers):
        self.send_response(status)
        for name, value in {"Content_Length": 0, **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()

    def log_message(self, *_):
        pass


class Inbox(ThreadingHTTPServer):
    """It keeps its port from the start, and refuses connections until it is `up`."""

    def __init__(self, respond=Handler.answer):
        super().__init__(("127.0.0.1", 0), Handler, bind_and_activate=False)
        self.server_bind()
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.respond, self.requests, self.is_up = respond, [], False

    def up(self):
        self.server_activate()
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        self.is_up = True
        return self

    @property
    def positions(self):
        return [request.position for request in self.requests]


@pytest.fixture
def inbox():
    """Makes receivers. Each may be given a function that answers a request."""
    made = []

    def make(*respond):
        made.append(Inbox(*respond))
        return made[-1]

    yield make
    for each in made:
        if each.is_up:
            each.shutdown()
        each.server_close()
