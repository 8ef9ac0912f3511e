"""Stands between the worker and the API server, and fails as a network does."""

import socket
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx2


class Relay(ThreadingHTTPServer):
    def __init__(self, plane):
        super().__init__(("127.0.0.1", 0), Handler)
        self.upstream, self.url = plane.client(), f"http://127.0.0.1:{self.server_port}"
        #: The method, the path and the status of each request that was passed on.
        self.requests, self.open = [], set()
        self.is_down = False
        #: How many answers to a POST are still to be lost.
        self.answers_to_lose = 0
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def cut(self):
        for connection in list(self.open):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def go_down(self):
        self.is_down = True
        self.cut()

    def seen(self, *words):
        return [each for each in self.requests if all(word in each for word in words)]

    def close(self):
        self.go_down()
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    def relay(self):
        relay = self.server
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if relay.is_down:
            return
        headers = {"Authorization": self.headers["Authorization"], "Accept-Encoding": "identity"}
        headers |= {"Accept": self.headers["Accept"], "Content-Type": "application/json"}
        relay.open.add(self.connection)
        with (
            suppress(OSError, httpx2.HTTPError),
            relay.upstream.stream(self.command, self.path, content=body, headers=headers) as answer,
        ):
            relay.requests.append(f"{self.command} {self.path} {answer.status_code}")
            if self.command == "POST" and relay.answers_to_lose:
                relay.answers_to_lose -= 1
                return
            head = f"HTTP/1.1 {answer.status_code} -\r\nTransfer-Encoding: chunked\r\n"
            self.wfile.write(f"{head}Connection: close\r\n\r\n".encode())
            for chunk in answer.iter_bytes():
                # In halves, so that a cut can tear a line.
                for half in filter(None, (chunk[: len(chunk) // 2], chunk[len(chunk) // 2 :])):
                    self.wfile.write(b"%x\r\n%b\r\n" % (len(half), half))
            self.wfile.write(b"0\r\n\r\n")

    do_GET = do_POST = do_DELETE = relay
