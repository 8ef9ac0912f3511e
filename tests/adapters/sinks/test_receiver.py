"""One delivery, to receivers that misbehave."""

import ssl
import time
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from ipaddress import ip_address

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from jobledger.adapters.sinks.receiver import Receiver, Undelivered
from jobledger.engine.feeds.outbox import backoff


def post(url, times=1, may_send=True):
    receiver = Receiver(url, timeout=1)
    try:
        return [receiver.post({}, b"{}", lambda: may_send) for _ in range(times)]
    finally:
        receiver.close()


def trickle(start):
    def respond(handler):
        handler.wfile.write(start)
        for _ in range(100):
            handler.wfile.write(b"x")
            time.sleep(0.1)

    return respond


@pytest.mark.parametrize("status", [301, 302, 303, 307, 308])
def test_no_redirect_is_followed(inbox, status):
    elsewhere = inbox().up()
    moved = inbox(lambda handler: handler.answer(status, Location=elsewhere.url)).up()
    with pytest.raises(Undelivered, match=f"{status} .* no redirect"):
        post(moved.url)
    assert (len(moved.requests), elsewhere.requests) == (1, [])


@pytest.mark.parametrize(
    ("respond", "said"),
    [
        (lambda _: time.sleep(5), "no answer within 1 s"),
        (trickle(b"HTTP/1.1 200 OK\r\nX: "), "no answer within 1 s"),
        (lambda handler: handler.wfile.write(b"hunter2\r\n"), "its answer is not HTTP"),
        (
            lambda handler: handler.send_error(500, "hunter2"),
            "it answered 500 Internal Server Error",
        ),
        (
            lambda handler: setattr(handler, "close_connection", True),
            "it closed the connection without an answer",
        ),
    ],
)
def test_a_failure_is_told_in_time_and_in_our_own_words(inbox, respond, said):
    receiver, began = inbox(respond).up(), time.monotonic()
    with pytest.raises(Undelivered) as failure:
        post(f"{receiver.url}/hunter2")
    assert (str(failure.value), len(receiver.requests)) == (said, 1)
    assert time.monotonic() - began < 3


def test_a_success_counts_though_its_body_never_ends(inbox):
    receiver = inbox(trickle(b"HTTP/1.1 200 OK\r\nContent-Length: 9999\r\n\r\n")).up()
    assert post(receiver.url, times=2) == [True, True]


def test_a_connection_that_the_receiver_closed_is_no_failure(inbox):
    def respond(handler):
        handler.answer()
        handler.close_connection = True

    receiver = inbox(respond).up()
    assert (post(receiver.url, times=5), len(receiver.requests)) == ([True] * 5, 5)


def test_nothing_is_sent_once_the_lease_has_run_out(inbox):
    receiver = inbox().up()
    assert (post(receiver.url, may_send=False), receiver.requests) == ([False], [])


def test_a_receiver_may_ask_for_a_longer_wait_within_a_bound(inbox):
    later = format_datetime(datetime.now(UTC) + timedelta(seconds=120), usegmt=True)
    for header, seconds in (("120", 120), (later, 120), ("soon", 0)):
        with pytest.raises(Undelivered) as failure:
            post(inbox(lambda handler, h=header: handler.answer(429, Retry_After=h)).up().url)
        assert failure.value.asked == pytest.approx(seconds, abs=10)
    assert (backoff(1, 120), backoff(1, float("inf"))) == (120, 3600)
    for failures, most in ((1, 1), (2, 2), (5, 16), (10, 300), (10**6, 300)):
        assert 0.8 * most <= backoff(failures) <= most


def test_https_needs_a_certificate_that_is_trusted(inbox, tmp_path, monkeypatch):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name, day = x509.Name.from_rfc4514_string("CN=receiver"), timedelta(1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(
            x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), False
        )
        .sign(key, hashes.SHA256())
    )
    pem, file = serialization.Encoding.PEM, tmp_path / "receiver.pem"
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    file.write_bytes(certificate.public_bytes(pem) + private)
    context, receiver = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), inbox()
    context.load_cert_chain(file)
    receiver.socket = context.wrap_socket(receiver.socket, server_side=True)
    url = receiver.up().url.replace("http", "https")
    with pytest.raises(Undelivered, match="not trusted"):
        post(url)
    monkeypatch.setenv("SSL_CERT_FILE", str(file))
    assert (post(url, times=2), len(receiver.requests)) == ([True, True], 2)
    receiver.respond = trickle(b"HTTP/1.1 200 OK\r\nX: ")
    with pytest.raises(Undelivered, match="no answer within 1 s"):
        post(url)
