"""Receive a ledger's webhook: check each signature, drop repeats, and print the event.

pip install standardwebhooks
export WEBHOOK_SECRET=$(jobledger webhook add example http://127.0.0.1:8750/)
python examples/receiver.py &
jobledger serve
"""

import argparse
import os
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from standardwebhooks import Webhook, WebhookVerificationError

LONGEST_BODY = 64 << 20


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    #: Events come in order, so a repeat is always of the last one. A real receiver stores this
    #: id in the same transaction as whatever it does with the event.
    last_id = None

    def do_POST(self) -> None:
        length = self.headers.get("Content-Length", "")
        if not length.isdecimal() or int(length) > LONGEST_BODY:
            return self.send_error(400)
        try:
            event = webhook.verify(self.rfile.read(int(length)), dict(self.headers))
        except WebhookVerificationError:
            return self.send_error(401)
        if event["id"] != Handler.last_id:
            print(event["data"]["position"], event["type"], event["subject"], flush=True)
            Handler.last_id = event["id"]
        # Answer only once the event is safe: a 2xx moves the webhook on.
        self.send_response(204)
        self.end_headers()

    def log_request(self, *_: object) -> None:
        pass


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Print a webhook's events.")
    parser.add_argument("--port", type=int, default=8750)
    port = parser.parse_args().port
    if not os.environ.get("WEBHOOK_SECRET"):
        parser.error("set WEBHOOK_SECRET to what `jobledger webhook add` printed")
    webhook = Webhook(os.environ["WEBHOOK_SECRET"])
    ThreadingHTTPServer(("127.0.0.1", port), Handler).serve_forever()
