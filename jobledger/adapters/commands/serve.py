"""`serve`."""

import ipaddress
import logging
import sys

import click

from jobledger.adapters.commands import data, log_lines
from jobledger.adapters.commands.command import command, installation
from jobledger.domain.errors import Refused

_FILE = click.Path(exists=True, dir_okay=False)

logger = logging.getLogger("jobledger.server")


@command()
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", type=click.IntRange(0, 65535), default=8740, show_default=True)
@click.option("--tls", type=(_FILE, _FILE), metavar="CERTIFICATE KEY", help="Serve HTTPS.")
@click.option(
    "--rate", type=click.IntRange(1), default=1000, show_default=True,
    help="Requests a second for each token.",
)  # fmt: skip
@click.option(
    "--allow-host", "hosts", multiple=True, metavar="NAME",
    help="A name, beside localhost, under which browsers reach the console.",
)  # fmt: skip
@log_lines.log_options(default="auto")
def serve(
    host: str,
    port: int,
    tls: tuple[str, str] | None,
    rate: int,
    hosts: tuple[str, ...],
    log_format: str,
    log_level: str,
    as_json: bool,
) -> None:
    """Serve the HTTP API, the web console and metrics, and deliver webhooks.

    Every request but a health check needs a token, and the first start prints one.
    """
    try:
        from jobledger.adapters.http.server import app, gate, running
    except ModuleNotFoundError as error:
        raise Refused(f"serving needs {error.name}: pip install '.[server]' in a clone") from None

    log_lines.start(log_format, log_level)
    place = installation().direct()
    listener = running.bind(host, port)
    address, port = listener.getsockname()[:2]
    url = f"http{'s' * bool(tls)}://{f'[{address}]' if ':' in address else address}:{port}"
    with place.open() as ledger:
        is_first = not ledger.tokens()
        name = ledger.port.access.identity().name

    def on_start() -> None:
        token = None
        # Only now, so that a start that fails does not use up the one token that is printed.
        if is_first:
            with place.open() as ledger:
                token = ledger.create_token(name, "operator").token
        if not (tls or ipaddress.ip_address(address).is_loopback):
            logger.warning(
                "Without --tls or a proxy for it, tokens cross the network in the clear."
            )
        if as_json:
            data.print_json({"url": url, "token": token})
        else:
            print(f"Serving on {url}")
            if token:
                print(f"This operator's token for {name} is shown only once:\n")
                print(f"export JOBLEDGER_URL={url}\nexport JOBLEDGER_TOKEN={token}")
                print(f"\nLog in to the console: {url}/console/login#token={token}")
        sys.stdout.flush()

    application = app.create(place.engine, gate.Limits(rate=rate), (host, *hosts))
    running.run(application, listener, tls, on_start)
