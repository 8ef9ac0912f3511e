"""Real file servers on the loopback interface, each of which a test can look behind."""

import os
import socket
import threading
from contextlib import contextmanager, suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import paramiko
from paramiko import SFTPAttributes, SFTPHandle, SFTPServer


class Shelf:
    """A server's URL, and the directory that it serves."""

    def __init__(self, url, root):
        self.url, self.root = url, root

    def write(self, lfn, content):
        path = Path(self.root, lfn[1:])
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)

    def contents(self):
        files = (path for path in self.root.rglob("*") if path.is_file())
        return {f"/{path.relative_to(self.root)}": path.read_bytes() for path in files}


class BucketShelf:
    def __init__(self, client, bucket):
        self.url, self.bucket, self._client = f"s3://{bucket}/base", bucket, client
        client.create_bucket(Bucket=bucket)

    def write(self, lfn, content):
        self._client.put_object(Bucket=self.bucket, Key=f"base{lfn}", Body=content)

    def contents(self):
        keys = [o["Key"] for o in self._client.list_objects(Bucket=self.bucket).get("Contents", ())]
        objects = {key: self._client.get_object(Bucket=self.bucket, Key=key) for key in keys}
        return {key.removeprefix("base"): each["Body"].read() for key, each in objects.items()}


class ReadOnly(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


class Writable(ReadOnly):
    """Like a WebDAV server, it wants directories made first. It ignores If-None-Match."""

    def do_PUT(self):
        path = Path(self.translate_path(self.path))
        content = self.rfile.read(int(self.headers["Content-Length"]))
        if len(content) < int(self.headers["Content-Length"]):
            return None
        if not path.parent.is_dir():
            return self.answer(409)
        path.write_bytes(content)
        self.answer(201)

    def do_MKCOL(self):
        try:
            os.mkdir(self.translate_path(self.path))
        except OSError:
            return self.answer(405)
        self.answer(201)

    def do_DELETE(self):
        os.unlink(self.translate_path(self.path))
        self.answer(204)

    def answer(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in ({"Content_Length": len(body)} | headers).items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(body)


@contextmanager
def web_server(root, handler):
    root.mkdir(exist_ok=True)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(handler, directory=root)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield Shelf(f"http://127.0.0.1:{server.server_port}", root)
        server.shutdown()


def _answering(call):
    def answer(self, *arguments):
        try:
            result = call(self, *arguments)
        except OSError as error:
            return SFTPServer.convert_errno(error.errno)
        return paramiko.SFTP_OK if result is None else result

    return answer


class _Files(paramiko.SFTPServerInterface):
    def __init__(self, server, home):
        self._home = home

    def canonicalize(self, path):
        return os.path.realpath(os.path.join(self._home, path))

    @_answering
    def open(self, path, flags, attributes):
        handle = SFTPHandle(flags)
        mode = "wb" if flags & os.O_WRONLY else "rb"
        handle.readfile = handle.writefile = os.fdopen(os.open(path, flags, 0o644), mode)
        return handle

    @_answering
    def rename(self, old, new):
        os.link(old, new)  # As OpenSSH does, so that it replaces nothing.
        os.unlink(old)

    stat = _answering(lambda _, path: SFTPAttributes.from_stat(os.stat(path)))
    lstat = _answering(lambda _, path: SFTPAttributes.from_stat(os.lstat(path)))
    remove = _answering(lambda _, path: os.unlink(path))
    mkdir = _answering(lambda _, path, attributes: os.mkdir(path))
    chattr = _answering(lambda _, path, attributes: os.chmod(path, attributes.st_mode))


class _Login(paramiko.ServerInterface):
    def __init__(self, key):
        self._key = key

    def get_allowed_auths(self, username):
        return "publickey"

    def check_auth_publickey(self, username, key):
        is_known = (username, key) == ("carrier", self._key)
        return paramiko.AUTH_SUCCESSFUL if is_known else paramiko.AUTH_FAILED

    def check_channel_request(self, kind, chanid):
        return paramiko.OPEN_SUCCEEDED


@contextmanager
def sftp_server(home):
    """Writes `config` and `known_hosts` in `home`, for a host that they call `Depot`."""
    host_key, user_key = paramiko.ECDSAKey.generate(), paramiko.ECDSAKey.generate()
    user_key.write_private_key_file(str(home / "key"))
    transports = []

    def serve():
        with suppress(OSError):
            while True:
                connection = listener.accept()[0]
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                transports.append(transport := paramiko.Transport(connection))
                transport.add_server_key(host_key)
                transport.set_subsystem_handler("sftp", SFTPServer, _Files, str(home))
                transport.start_server(threading.Event(), _Login(user_key))

    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        (home / "known_hosts").write_text(
            f"[127.0.0.1]:{port} {host_key.get_name()} {host_key.get_base64()}\n"
        )
        (home / "config").write_text(
            f"Host Depot\n HostName 127.0.0.1\n Port {port}\n User carrier\n"
            f"Host *\n IdentityFile {home}/key\n IdentitiesOnly yes\n IdentityAgent none\n"
            f" UserKnownHostsFile {home}/known_hosts\n GlobalKnownHostsFile /dev/null\n"
        )
        threading.Thread(target=serve, daemon=True).start()
        yield port
        listener.shutdown(socket.SHUT_RDWR)
    for transport in transports:
        transport.close()
