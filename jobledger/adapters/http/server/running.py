"""Running the application under uvicorn."""

import socket
from collections.abc import Callable

import uvicorn
from fastapi import FastAPI

from jobledger.domain.errors import BadInput, Refused

#: Seconds for requests to end after SIGTERM.
_GRACE = 10


def bind(host: str, port: int) -> socket.socket:
    try:
        family = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0][0]
        return socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise Refused(
            f"cannot listen on {host}, port {port}: {error.strerror}. Choose with --host and --port"
        ) from None


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, app: FastAPI, on_start: Callable[[], None]) -> None:
        super().__init__(config)
        self._app, self._on_start = app, on_start

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        if self.started:
            self._on_start()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._app.state.station.hub.close()
        await super().shutdown(sockets)


def run(
    app: FastAPI, listener: socket.socket, tls: tuple[str, str] | None, on_start: Callable[[], None]
) -> None:
    certificate, key = tls or (None, None)
    config = uvicorn.Config(
        app, log_config=None, access_log=False, server_header=False, ws="none",
        timeout_keep_alive=75, timeout_graceful_shutdown=_GRACE,
        ssl_certfile=certificate, ssl_keyfile=key,
    )  # fmt: skip
    try:
        config.load()
    except OSError as error:
        raise BadInput(
            f"cannot serve with {certificate} and {key}: {error.strerror}. Give --tls a "
            "certificate and then its private key, both in PEM"
        ) from None
    _Server(config, app, on_start).run([listener])
