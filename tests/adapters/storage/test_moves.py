"""Logical files, through real servers of each scheme."""

import gzip
import os
import random
import sys
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256
from itertools import count
from pathlib import Path
from urllib.parse import unquote

import paramiko
import pytest

from jobledger.adapters.storage import moves
from jobledger.domain.capacity import Resources
from jobledger.domain.errors import Refused
from jobledger.domain.site.description import Description, Directory, FileServer
from jobledger.domain.site.state import Site
from tests.adapters.storage.servers import ReadOnly, Writable

pytestmark = pytest.mark.usefixtures("workdir")
ODD = ["a b", "a%20b", "100%", "a?b", "a#b", "*", "[a]", "a", "s3::a", "é", "a+b", "a;b&c=d"]
ODD += ["a?versionId=1", "-rf", "$(a)'\"", "a\\b", "~"]
_numbers = count()


def site(*urls, storage=None, directories=()):
    servers = tuple(FileServer(url) if isinstance(url, str) else url for url in urls)
    own = (Directory("sharedStorage", "/unused", file_servers=servers),) if urls else ()
    description = Description("local", directories=(*own, *directories))
    return Site("lab", Resources(1, 1, 0), ("*",), storage, description)


def get(where, *lfns):
    targets = {lfn: f"got{next(_numbers)}" for lfn in lfns}
    files = moves.stage_in(where, targets)
    return {lfn: Path(path).read_bytes() for lfn, path in targets.items()}, files


def put(where, contents, **options):
    sources = {lfn: f"made{next(_numbers)}" for lfn in contents}
    for lfn, path in sources.items():
        Path(path).write_bytes(contents[lfn])
    return moves.stage_out(where, sources, **options)


def test_a_name_means_exactly_that_file_both_ways(shelf):
    # moto's router cannot take a line break.
    names = ODD if shelf.url.startswith("s3") else [*ODD, "a\nb"]
    theirs = {f"/vo/in/{name}": name.encode() for name in names} | {"/vo/in/empty": b""}
    ours = {f"/vo/out/{name}/{name}": name.encode() for name in names} | {"/vo/empty": b""}
    for lfn, content in theirs.items():
        shelf.write(lfn, content)
    got, inputs = get(site(shelf.url), *theirs)
    outputs = put(site(shelf.url), ours)
    assert got == theirs
    assert shelf.contents() == theirs | ours
    for files, role, contents in ((inputs, "input", theirs), (outputs, "data", ours)):
        assert [(f.role, f.name, f.size, f.sha256, f.digest, unquote(f.url)) for f in files] == [
            (role, lfn, len(content), sha256(content).hexdigest(), None, shelf.url + lfn)
            for lfn, content in contents.items()
        ]


def test_a_file_of_many_pieces_arrives_whole(shelf):
    contents = {"/vo/big": random.Random(1).randbytes(20_000_001)}
    put(site(shelf.url), contents)
    assert shelf.contents() == get(site(shelf.url), "/vo/big")[0] == contents


@pytest.mark.parametrize("kind", ["file", "http"])
def test_a_large_file_is_never_held_in_memory(request, kind):
    shelf = request.getfixturevalue(kind)
    shelf.write("/small", b"")
    get(site(shelf.url), "/small")
    with open(shelf.root / "big", "wb") as big:
        big.truncate(100 << 20)
    tracemalloc.start()
    try:
        [file] = moves.stage_in(site(shelf.url), {"/big": "big"})
        assert tracemalloc.get_traced_memory()[1] < 10 << 20
    finally:
        tracemalloc.stop()
    assert file.size == 100 << 20


def test_outputs_are_stored_all_or_none_and_replace_nothing(shelf, tmp_path):
    shelf.write("/vo/b", b"theirs")
    with pytest.raises(Refused, match="the output /vo/b already exists at"):
        put(site(shelf.url, f"file://{tmp_path}/spare"), {"/vo/a": b"1", "/vo/b": b"2"})
    assert shelf.contents() == {"/vo/b": b"theirs"}
    assert not (tmp_path / "spare").exists()


@pytest.mark.parametrize("kind", ["file", "sftp", "s3"])
def test_a_file_that_appears_during_the_upload_is_not_replaced(request, kind):
    shelf = request.getfixturevalue(kind)
    shelf.write("/vo/other", b"")
    calls = count()

    def intrude():
        if next(calls) == 1:
            shelf.write("/vo/a", b"theirs")
        return True

    with pytest.raises(Refused, match="already exists"):
        put(site(shelf.url), {"/vo/a": bytes(17 << 20)}, is_wanted=intrude)
    assert shelf.contents() == {"/vo/other": b"", "/vo/a": b"theirs"}


def test_of_jobs_that_race_for_a_name_one_wins(file):
    def race(number):
        try:
            return put(site(file.url), {"/vo/a": bytes([number]) * 3_000_000})
        except Refused:
            return None

    with ThreadPoolExecutor(4) as threads:
        [(winner,)] = filter(None, threads.map(race, range(4)))
    assert [sha256(content).hexdigest() for content in file.contents().values()] == [winner.sha256]


@pytest.mark.parametrize("asks", [7, 8, 9])
def test_a_stopped_upload_takes_back_what_it_stored(shelf, asks):
    shelf.write("/vo/other", b"")
    calls = count()
    contents = {f"/vo/{n}": bytes(600_000) for n in range(9)}
    # Each file is asked about before it is sent, so some are stored by the time of the refusal.
    with pytest.raises(Refused, match="stopped"):
        put(site(shelf.url), contents, is_wanted=lambda: next(calls) < asks)
    assert shelf.contents() == {"/vo/other": b""}


def test_a_missing_input_and_a_directory_are_refused(shelf):
    shelf.write("/vo/d/a", b"")
    with pytest.raises(Refused, match=r"input /vo/b \(nor 1 more\): .*: no such file"):
        get(site(shelf.url), "/vo/b", "/vo/d/a", "/vo/d/*")
    with pytest.raises(Refused, match="cannot get the input /vo/d"):
        get(site(shelf.url), "/vo/d")


@pytest.mark.parametrize("lfn", ["/../a", "/vo/../../a", "a", "/", "/vo/", "//a", "/.", "/a\0"])
def test_an_lfn_cannot_leave_storage(file, lfn):
    (file.root.parent / "a").write_text("outside")
    for move in (lambda: get(site(file.url), lfn), lambda: put(site(file.url), {lfn: b""})):
        with pytest.raises(Refused, match="not the path of a file inside"):
            move()


@pytest.mark.parametrize("kind", ["file", "sftp"])
def test_links_are_followed_only_inside_storage(request, kind, tmp_path):
    shelf = request.getfixturevalue(kind)
    (outside := tmp_path / "outside").mkdir()
    (outside / "a").write_text("outside")
    shelf.write("/vo/a", b"inside")
    for name, target in {"in": "vo/a", "out": outside / "a", "dir": outside}.items():
        (shelf.root / name).symlink_to(target)
    (shelf.root / "dangling").symlink_to(outside / "new")
    where = site(shelf.url)
    assert get(where, "/in")[0] == {"/in": b"inside"}
    for lfn in ("/out", "/dir/a"):
        with pytest.raises(Refused, match="link leads out"):
            get(where, lfn)
    for lfn in ("/dir/b", "/dir/deep/b", "/dangling"):
        with pytest.raises(Refused, match=r"link leads out|already exists"):
            put(where, {lfn: b""})
    assert os.listdir(outside) == ["a"]


def test_servers_are_tried_in_order_for_their_own_operations(web, file, closed, tmp_path):
    mirror, old = web(ReadOnly), tmp_path / "old"
    mirror.write("/a", b"mirror")
    file.write("/a", b"file")
    file.write("/b", b"file")
    old.mkdir()
    (old / "c").write_text("old")
    where = site(
        "gsiftp://127.0.0.1/data", f"http://{closed}", FileServer(mirror.url, "get"),
        storage=str(old), directories=[Directory("localStorage", str(file.root))],
    )  # fmt: skip
    assert get(where, "/a", "/b", "/c")[0] == {"/a": b"mirror", "/b": b"file", "/c": b"old"}
    assert [each.url for each in put(where, {"/d": b""})] == [f"{file.url}/d"]
    with pytest.raises(Refused, match="has no storage with a file server for get"):
        get(site(FileServer(file.url, "put")), "/a")
    [stored] = put(site(FileServer(mirror.url, "get"), storage=str(old)), {"/e": b""})
    assert stored.url == f"file://{old}/e"


def test_a_server_that_fails_midway_keeps_nothing_and_the_next_gets_all(web, file):
    class Full(Writable):
        def do_PUT(self):
            return self.answer(507) if self.path == "/b" else super().do_PUT()

    full, contents = web(Full), {"/a": b"1", "/b": b"2"}
    put(site(full.url, file.url), contents)
    assert (full.contents(), file.contents()) == ({}, contents)


def test_what_cannot_be_taken_back_is_named(web):
    class Hoarding(Writable):
        def do_DELETE(self):
            self.answer(405)

    (shelf := web(Hoarding)).write("/b", b"")
    with pytest.raises(Refused, match=r"/a could not be removed again: .* DELETE with 405"):
        put(site(shelf.url), {"/a": b"", "/b": b""})


@pytest.mark.parametrize(
    "form", ["file://{}", "file:///{}/", "FILE://localhost{}", "file:{}", "{}"]
)
def test_a_directory_is_found_however_catalogs_write_it(tmp_path, form):
    (root := tmp_path / "a b#c?").mkdir()
    [stored] = put(site(form.format(root)), {"/a": b"1"})
    assert (root / "a").read_bytes() == b"1"
    assert stored.url == (root / "a").as_uri()


def test_a_percent_sign_in_a_directorys_own_path_is_no_escape(tmp_path):
    root = tmp_path / "a%20b"
    own = Directory("sharedStorage", str(root), file_servers=(FileServer(f"file://{root}"),))
    put(site(directories=[own]), {"/a": b""})
    assert (root / "a").exists()


def test_what_this_installation_lacks_is_named(monkeypatch, closed):
    monkeypatch.setitem(sys.modules, "s3fs", None)
    where = site(f"gsiftp://{closed}/a", "s3://bucket")
    for move in (lambda: get(where, "/a"), lambda: moves.check_can_store(where)):
        with pytest.raises(Refused, match=r"lacks the scheme gsiftp.*pip install '\.\[s3\]'"):
            move()


@pytest.mark.parametrize("kind", ["http", "s3", "sftp"])
def test_a_silent_server_is_waited_for_once(request, kind, silent, file, monkeypatch):
    request.getfixturevalue(kind)
    monkeypatch.setenv("JOBLEDGER_TRANSFER_TIMEOUT", "1s")
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{silent}")
    url = "s3://bucket" if kind == "s3" else f"{kind}://{silent}/data"
    began = time.monotonic()
    with pytest.raises(Refused, match="was silent for 1"):
        get(site(url), *(f"/{n}" for n in range(30)))
    assert time.monotonic() - began < 20
    assert put(site(url, file.url), {"/a": b""})[0].url == f"{file.url}/a"


def test_a_server_that_stops_reading_an_upload_is_given_up(web, monkeypatch):
    class Stuck(ReadOnly):
        def do_PUT(self):
            done.wait()

    done = threading.Event()
    monkeypatch.setenv("JOBLEDGER_TRANSFER_TIMEOUT", "1s")
    with pytest.raises(Refused, match="was silent"):
        put(site(web(Stuck).url), {"/a": bytes(30 << 20)})
    done.set()


def test_a_web_servers_odd_answers_are_not_taken_for_success(web):
    packed = gzip.compress(b"text")

    class Odd(Writable):
        def do_GET(self):
            if self.path == "/a.gz":
                return self.answer(200, packed, Content_Encoding="gzip")
            if self.path == "/cut":
                return self.answer(200, b"half", Content_Length=8)
            self.answer(200 if self.path == "/login" else 404)

        def do_PUT(self):
            self.answer(303, Location="/login")

    where = site(web(Odd).url)
    assert get(where, "/a.gz")[0] == {"/a.gz": packed}
    with pytest.raises(Refused, match="broke before the transfer ended"):
        get(where, "/cut")
    with pytest.raises(Refused, match="answered PUT with 303"):
        put(where, {"/a": b""})
    with pytest.raises(Refused, match="answered PUT with 501"):
        put(site(web(ReadOnly).url), {"/a": b""})


def test_a_password_or_token_in_a_url_is_used_and_not_repeated(web):
    class Guarded(ReadOnly):
        def do_GET(self):
            if self.headers["Authorization"] and self.path.endswith("?token=hush"):
                return super().do_GET()
            self.send_error(403)

    (shelf := web(Guarded)).write("/a", b"")
    where = site(shelf.url.replace("//", "//me:hush@") + "/?token=hush")
    assert get(where, "/a")[1][0].url == shelf.url.replace("//", "//me@") + "/a"
    with pytest.raises(Refused, match="no such file") as refusal:
        get(where, "/b")
    assert "hush" not in str(refusal.value)


def test_pegasuss_s3_urls_use_its_credentials_file(s3, moto, monkeypatch):
    for name in ("AWS_ENDPOINT_URL", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
    where, file = site(f"s3://me@lab/{s3.bucket}/base"), Path(os.environ["PEGASUS_CREDENTIALS"])
    with pytest.raises(Refused, match=r"knows no endpoint lab: give \[lab\] an endpoint"):
        get(where, "/a")
    file.write_text("secret_key = hush\n")
    with pytest.raises(Refused, match="not an INI file") as refusal:
        get(where, "/a")
    assert "hush" not in str(refusal.value)
    file.write_text(endpoint := f"[lab]\r\nendpoint = {moto}\r\n")
    with pytest.raises(Refused, match="has no keys"):
        get(where, "/a")
    file.write_text(f"\ufeff{endpoint}[me@lab]\naccess_key = dummy\nsecret_key = 100%hush\n")
    assert put(where, {"/a": b"1"})[0].url == f"s3://me@lab/{s3.bucket}/base/a"
    assert s3.contents() == {"/a": b"1"}
    with pytest.raises(Refused, match="there is no bucket absent"):
        get(site("s3://me@lab/absent"), "/a")


def test_scp_urls_name_a_user_a_port_and_a_home_directory(sftp):
    Path("run").write_text("#!/bin/sh\n")
    Path("run").chmod(0o750)
    moves.stage_out(site(f"scp://carrier@127.0.0.1:{sftp.port}/~/depot"), {"/run": "run"})
    moves.stage_in(site(sftp.url), {"/run": "back"})
    assert os.stat("back").st_mode & 0o777 == 0o750
    with pytest.raises(Refused, match="Permission denied"):
        get(site(f"scp://other@Depot{sftp.root}"), "/run")


@pytest.mark.parametrize("known", ["none", "another"])
def test_a_host_whose_key_is_not_known_is_refused(sftp, known):
    hosts, config = sftp.root.parent / "known_hosts", sftp.root.parent / "config"
    other = f"{hosts.read_text().rpartition(' ')[0]} {paramiko.ECDSAKey.generate().get_base64()}\n"
    hosts.write_text(text := other if known == "another" else "")
    config.write_text(config.read_text() + " StrictHostKeyChecking no\n")
    with pytest.raises(Refused, match=r"Host key verification failed.*known_hosts"):
        put(site(sftp.url), {"/a": b""})
    assert (sftp.contents(), hosts.read_text()) == ({}, text)
