"""The operations guide's own SQL and settings, with the real programs."""

import json
import os
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import closing, contextmanager
from threading import Timer

import httpx2
import psycopg
import pytest

from jobledger import JobSpec, Ledger, Refused, Unreachable
from jobledger.adapters.http import link
from jobledger.store import migrations, programs
from tests.conftest import Served, as_role, guide, tool

TRUE = JobSpec(command=["true"])


@pytest.fixture
def db(server, workdir, monkeypatch):
    """The guide's database, which JOBLEDGER_DB names as the servers' role."""
    url = server.create_shared()
    monkeypatch.setenv("JOBLEDGER_DB", as_role(url, "jobledger_server"))
    yield url
    server.drop(url)


@pytest.fixture
def empty(server, db):
    url = server.create_shared(set_up=False)
    yield as_role(url, "jobledger_owner")
    server.drop(url)


@contextmanager
def running(command, eventually, family, address):
    def is_listening():
        assert process.poll() is None, command
        with socket.socket(family) as probe:
            return probe.connect_ex(address) == 0

    with subprocess.Popen(command) as process:
        try:
            eventually(is_listening)
            yield
        finally:
            process.terminate()


def copy_a_large_file(ledger, workdir):
    """With whatever worker is alive."""
    (workdir / "in.bin").write_bytes(data := os.urandom(6 << 20))
    job = ledger.submit(JobSpec(command="cp in.bin out.bin", inputs="in.bin", outputs="out.bin"))
    assert ledger.wait(job.id, timeout=20)[0].state == "succeeded"
    assert ledger.output(job.id, "out.bin") == data


# Roles. The client's tests over HTTP show that the servers' role is enough for every operation.


def test_the_servers_role_cannot_alter_the_log_and_a_reader_sees_only_views(db, cli, ledger):
    ledger.submit(TRUE)
    cli("db", "reader", "grafana", "--db", as_role(db, "jobledger_owner"))
    log = "jobledger.ledger_events"
    for role in ("jobledger_server", "grafana"):
        with psycopg.connect(as_role(db, role), autocommit=True) as connection:
            for statement in (
                *(f"UPDATE {log} SET topic = ''", f"DELETE FROM {log}", f"TRUNCATE {log}"),
                *(f"DROP TABLE {log} CASCADE", f"ALTER TABLE {log} DISABLE TRIGGER append_only"),
                *("DROP SCHEMA jobledger CASCADE", "DROP FUNCTION jobledger.lock_head"),
                *("CREATE TABLE jobledger.mine ()", "DELETE FROM jobledger.migrations"),
                *(["TABLE jobledger.token_hashes", "TABLE jobledger.blobs"] * (role == "grafana")),
            ):
                with pytest.raises(psycopg.Error, match=r"permission denied|must be owner"):
                    connection.execute(statement)
    with psycopg.connect(as_role(db, "grafana")) as reader:
        assert reader.execute("SELECT id FROM jobledger_views.jobs").fetchall() == [("1",)]


def test_only_the_owner_sets_a_ledger_up(cli, empty):
    server = as_role(empty, "jobledger_server")
    assert "as the ledger's owner" in cli("serve", "--port", 0, "--db", server, status=1).stderr
    cli("token", "create", "alice", "--role", "operator", "--db", empty)
    assert "docs/operations.md" in cli("list", "--db", server, status=1).stderr
    cli("db", "psql", "--db", empty, "-v", "ON_ERROR_STOP=1", input=guide("sql")[2])
    assert cli("run", "--db", server, "--", "echo", "hi").stdout == "hi\n"


def test_only_the_owner_upgrades_and_new_tables_need_no_new_grants(db, cli, workdir, monkeypatch):
    (workdir / "next.sql").write_text("CREATE TABLE jobledger.added (n integer)")
    monkeypatch.setattr(migrations, "_FILES", [*migrations._FILES, str(workdir / "next.sql")])
    with Ledger.open() as ledger:
        with pytest.raises(Refused, match=r"may not open or upgrade.*as the ledger's owner"):
            ledger.count()
        with Ledger.open(as_role(db, "jobledger_owner")) as owner:
            owner.port.head()
        assert ledger.submit(TRUE).id == "1"
    with psycopg.connect(os.environ["JOBLEDGER_DB"]) as connection:
        connection.execute("INSERT INTO jobledger.added VALUES (1)")
    assert "upgrade Jobledger" in cli("serve", "--port", 0, status=1).stderr


# Backups


def test_a_dump_keeps_files_tokens_and_grants(db, empty, ledger, cli):
    token = ledger.create_token("alice", "operator").token
    cli("run", "--", "echo", "kept")
    [lines] = (block for block in guide("sh") if "pg_dump" in block)
    path = f"{programs.find()}:{os.path.dirname(cli.argv()[0])}:{os.environ['PATH']}"
    variables = {"PATH": path, "JOBLEDGER_DB": as_role(db, "jobledger_owner"), "NEW_DB": empty}
    subprocess.run(["sh", "-ec", lines], env=os.environ | variables, check=True)
    with Served(cli, "--db", as_role(empty, "jobledger_server")).open(token) as restored:
        assert (restored.logs(1), restored.submit(TRUE).id) == (b"kept\n", "2")


def test_an_export_leaves_tokens_void(empty, ledger):
    ledger.create_token("alice", "operator")
    ledger.export("all.jsonl")
    with Ledger.open(empty) as restored:
        restored.restore("all.jsonl")
        assert [token.state for token in restored.tokens()] == ["void"]


# TLS


def test_the_server_speaks_tls_itself(cli, certificate, workdir):
    with closing(Served(cli, "--tls", *certificate)) as served:
        assert served.url.startswith("https://")
        cli.start("worker", env=served.env())
        copy_a_large_file(served.open(), workdir)
        wary = {name: value for name, value in served.env().items() if name != "SSL_CERT_FILE"}
        assert "SSL_CERT_FILE" in cli("list", env=wary, status=3).stderr
    said = cli("serve", "--port", 0, "--tls", *certificate[::-1], status=2).stderr
    assert "a certificate and then its private key" in said


def test_nginx_passes_uploads_watches_and_streams_to_two_servers(
    cli, ledger, certificate, workdir, eventually
):
    first, second = Served(cli), Served(cli)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    [site] = guide("nginx")
    [upstream] = (line for line in site.splitlines() if ":8740" in line)
    both = "\n".join(upstream.replace("8740", str(each.port)) for each in (first, second))
    site = site.replace(upstream, both).replace("/etc/jobledger", str(workdir))
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    (workdir / "nginx.conf").write_text(
        "daemon off; master_process off; pid nginx.pid; error_log stderr; events {}\n"
        f"http {{ access_log off; {' '.join(f'{kind}_temp_path {kind};' for kind in kinds)}\n"
        f"{site.replace('listen 443', f'listen 127.0.0.1:{port}')} }}"
    )
    command = [tool("nginx"), "-p", workdir, "-c", "nginx.conf", "-e", "stderr"]
    url, nodes = f"https://127.0.0.1:{port}", ledger.create_token("n", "worker", site="local")
    with (
        running(command, eventually, socket.AF_INET, ("127.0.0.1", port)),
        Ledger.open(url=url, token=first.token) as remote,
        closing(link.Link(url, first.token)) as reader,
    ):
        cli.start("worker", env=first.env(nodes.token) | {"JOBLEDGER_URL": url})
        eventually(remote.port.workers)
        # By now the worker rests, and only its watch can wake it in time.
        time.sleep(1)
        reader.send("/v1/events/stream?type=job.succeeded", None, 10)
        stream = reader.receive()
        copy_a_large_file(remote, workdir)
        data = next(line for line in stream if line.startswith(b"data:"))
        assert json.loads(data[5:])["stream"] == "job-1"

        with httpx2.Client(verify=link._trust(), trust_env=False) as browser:
            login = browser.post(f"{url}/console/login", data={"token": first.token})
        assert "; Secure" in login.headers["set-cookie"]

        first.process.kill()
        first.process.wait()
        copy_a_large_file(remote, workdir)
        assert [len(remote.attempts(id)) for id in (1, 2)] == [1, 1]
        second.process.kill()
        second.process.wait()
        with pytest.raises(Unreachable, match="502"):
            remote.count()


def test_a_token_revoked_on_one_server_is_refused_by_another(cli):
    with closing(Served(cli)) as first, closing(Served(cli)) as second:
        viewer = second.open(first.open().create_token("vic", "viewer").token)
        assert viewer.count() == 0
        first.open().revoke_token("vic")
        with pytest.raises(Refused, match="revoked"):
            viewer.count()


# PgBouncer


@pytest.fixture
def pooled(request, db, monkeypatch, eventually):
    """JOBLEDGER_DB names a PgBouncer in some mode, which deals its sessions out in turn."""
    real = psycopg.conninfo.conninfo_to_dict(db)
    [settings] = (block for block in guide("ini") if "[pgbouncer]" in block)
    target = f"host={real['host']} dbname={real['dbname']} user=jobledger_server"
    settings = settings.replace("host=db.example.org", target).replace("transaction", request.param)
    with tempfile.TemporaryDirectory() as folder:
        with open(f"{folder}/ini", "w") as file:
            file.write(f"{settings}auth_type = any\nserver_round_robin = 1\n")
            file.write(f"unix_socket_dir = {folder}\n")
        command = programs.unprivileged([tool("pgbouncer"), "-q", file.name])
        with running(command, eventually, socket.AF_UNIX, f"{folder}/.s.PGSQL.6432"):
            monkeypatch.setenv("JOBLEDGER_DB", f"host={folder} port=6432 dbname=jobledger")
            yield


@pytest.mark.parametrize("pooled", ["session", "transaction"], indirect=True)
def test_everything_works_behind_pgbouncer_and_leaves_nothing_in_its_sessions(
    pooled, cli, ledger, workdir, sql
):
    with closing(Served(cli)) as served, closing(ledger.port.watch(False)) as watch:
        watch.wait(0)
        assert not watch.wait(0.3)
        workers = [cli.start("worker"), cli.start("worker", env=served.env())]
        assert watch.wait(10)
        ids = [each.submit(TRUE).id for each in (ledger, served.open()) for _ in range(20)]
        assert {job.state for job in ledger.wait(*ids, timeout=30)} == {"succeeded"}
        for worker in workers:
            copy_a_large_file(ledger, workdir)
            worker.send_signal(signal.SIGTERM)
            assert worker.wait(30) == 0
        events = served.open().audit(type="submitted", after=ledger.port.head(), follow=True)
        Timer(0.3, cli, ["submit", "--", "true"]).start()
        assert next(events).stream == "job-43"
    ledger.export("all.jsonl")
    assert ledger.verify().ok
    assert ledger.usage().rows[0]["jobs"] >= 42
    left = "SELECT name FROM pg_prepared_statements UNION SELECT pg_listening_channels()"
    with psycopg.connect(os.environ["JOBLEDGER_DB"], autocommit=True) as connection:
        assert [row for _ in range(20) for row in connection.execute(left, prepare=False)] == []

    sql("INSERT INTO jobledger.refold VALUES (1)")
    assert "cannot be finished through a pooler" in cli("list", status=1).stderr


@pytest.mark.parametrize("pooled", ["session", "transaction"], indirect=True)
def test_the_log_can_be_followed_behind_pgbouncer(pooled, cli, ledger):
    ledger.submit(TRUE)
    follower = cli.start("audit", "--json", "-f", "-n", 1, "--type", "submitted", stdout=-1)
    follower.stdout.readline()
    for _ in range(3):
        id = ledger.submit(TRUE).id
        assert json.loads(follower.stdout.readline())["stream"] == f"job-{id}"


@pytest.mark.parametrize("pooled", ["statement"], indirect=True)
def test_pgbouncer_in_statement_mode_is_named_as_the_cause(pooled, cli):
    assert "statement pooling" in cli("policy", "set", "retries=1", status=3).stderr
