"""Every test that needs a ledger gets a database of its own, on a real PostgreSQL server."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import closing, suppress
from itertools import count
from pathlib import Path

import psycopg
import pytest

from jobledger import Ledger
from jobledger.adapters.http import link
from jobledger.bootstrap import Installation

REPOSITORY = Path(__file__).resolve().parents[1]


def lacking(reason):
    """Skip a test that this machine cannot run. CI has to be able to run them all."""
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def guide(language):
    """The operations guide's blocks of code."""
    page = (REPOSITORY / "docs/operations.md").read_text()
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```$", page)


def as_role(url, role):
    return psycopg.conninfo.make_conninfo(url, user=role)


def tool(name):
    """A program that `make tools` installs."""
    folders = [os.environ["PATH"], f"{REPOSITORY}/.venv/tools/usr/sbin", "/usr/sbin", "/sbin"]
    found = shutil.which(name, path=":".join(folders))
    return found or lacking(f"there is no {name}: `make tools` installs it")


class Server:
    def __init__(self, home):
        self._installation = Installation(home=home)
        self._installation.server.start()
        self._numbers = count()
        # Each database that is dropped costs a checkpoint, and no test here cuts the power.
        self.execute("ALTER SYSTEM SET fsync = off")
        self.execute("SELECT pg_reload_conf()")

    def url(self, name):
        return self._installation.url().replace("///postgres?", f"///{name}?")

    def create(self):
        """The URL of a new, empty database."""
        name = f"test_{next(self._numbers)}"
        self.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def create_shared(self, set_up=True):
        """The same, made by the operations guide's own SQL, and with a ledger in it."""
        roles, database, grants = guide("sql")
        name = f"test_{next(self._numbers)}"
        with suppress(psycopg.errors.DuplicateObject):
            self.execute(roles)
        for statement in database.splitlines():
            self.execute(statement.replace("DATABASE jobledger", f"DATABASE {name}"))
        if set_up:
            with closing(
                Installation(as_role(self.url(name), "jobledger_owner")).engine()
            ) as owner:
                owner.set_up().connection().execute(grants)
        return self.url(name)

    def drop(self, url):
        self.execute(f"DROP DATABASE {psycopg.conninfo.conninfo_to_dict(url)['dbname']} (FORCE)")

    def execute(self, statement):
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(statement)

    def stop(self):
        self._installation.server.stop()


class Cli:
    """The real command, in a process of its own, in the test's directory."""

    def __init__(self):
        self._started = []

    def __call__(self, *args, status=0, **options):
        """Run it to its end, and check its exit status unless `status` is None."""
        done = subprocess.run(
            self.argv(*args),
            **{"capture_output": True, "text": True, "timeout": 120, "input": ""} | options,
        )
        said = f"{args} exited with {done.returncode}:\n{done.stdout}\n{done.stderr}"
        assert 'jobledger/cli.py"' not in str(done.stderr), said
        assert "click/core.py" not in str(done.stderr), said
        assert status is None or done.returncode == status, said
        return done

    def json(self, command, *args, **options):
        """The objects that it prints with --json. `command` may be two words."""
        done = self(*command.split(), "--json", *args, **options)
        return [json.loads(line) for line in done.stdout.splitlines()]

    def start(self, *args, **options):
        """Start it in the background. It is killed when the test ends."""
        self._started.append(subprocess.Popen(self.argv(*args), **options))
        return self._started[-1]

    def argv(self, *args):
        return [sys.executable, "-m", "jobledger", *map(str, args)]

    def close(self):
        for process in self._started:
            process.kill()
            process.wait()


@pytest.fixture(scope="session", autouse=True)
def _no_ledger_of_the_user():
    for name in [name for name in os.environ if name.startswith("JOBLEDGER_")]:
        del os.environ[name]


@pytest.fixture(scope="session", autouse=True)
def _ctrl_c_reaches_commands():
    """A shell's background job ignores SIGINT, and so would everything that it starts."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    running = Server(tmp_path_factory.mktemp("server"))
    yield running
    running.stop()


@pytest.fixture
def workdir(tmp_path, monkeypatch):
    """An empty current directory, with a JOBLEDGER_HOME beside it."""
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.setenv("JOBLEDGER_HOME", str(tmp_path / "home"))
    return tmp_path / "work"


#: Runs a test twice. The second time, `ledger` and `cli` have only a server's address and a token,
#: and the server has only the rights that the operations guide gives it.
both_ways = pytest.mark.parametrize("way", ["direct", "http"])


@pytest.fixture
def way():
    return "direct"


@pytest.fixture
def db(server, workdir, monkeypatch, way):
    """The URL of an empty database, which JOBLEDGER_DB names, or JOBLEDGER_URL stands before."""
    url = server.create() if way == "direct" else server.create_shared()
    monkeypatch.setenv("JOBLEDGER_DB", url)
    with closing(Cli()) as runner:
        if way == "http":
            front = Served(runner, "--db", as_role(url, "jobledger_server"))
            monkeypatch.delenv("JOBLEDGER_DB")
            monkeypatch.setenv("JOBLEDGER_URL", front.url)
            monkeypatch.setenv("JOBLEDGER_TOKEN", front.token)
        yield url
    server.drop(url)


@pytest.fixture
def ledger(db):
    with Ledger.open() as opened:
        yield opened


@pytest.fixture
def sql(db):
    """Runs a statement on the test's database, as its superuser, and gives any rows."""

    def execute(statement, parameters=None):
        with psycopg.connect(db, autocommit=True) as connection:
            cursor = connection.execute(statement, parameters)
            return cursor.fetchall() if cursor.description else None

    return execute


@pytest.fixture
def cli(db):
    runner = Cli()
    yield runner
    runner.close()


@pytest.fixture
def private_cli(workdir):
    """The command on a private server of its own, which a test may stop or crash."""
    runner = Cli()
    yield runner
    runner.close()
    runner("db", "stop", status=None)


class Served:
    """`jobledger serve` on the test's database."""

    def __init__(self, cli, *options):
        self._cli, self._options, self._opened = cli, options, []
        self.port = 0
        #: The operator's token that the first start printed.
        self.token = self.start()["token"]

    def start(self):
        """On the same port as before, if it has run before."""
        arguments = ("serve", "--json", "--port", self.port, *self._options)
        # Elsewhere than the test, so that it cannot find a client's files by their names.
        self.process = self._cli.start(*arguments, stdout=subprocess.PIPE, cwd="/")
        said = json.loads(self.process.stdout.readline())
        self.url, self.port = said["url"], int(said["url"].rpartition(":")[2])
        return said

    def open(self, token=None):
        self._opened.append(Ledger.open(url=self.url, token=token or self.token))
        return self._opened[-1]

    def env(self, token=None):
        """For a command that has only the address and a token."""
        rest = {name: value for name, value in os.environ.items() if name != "JOBLEDGER_DB"}
        return rest | {"JOBLEDGER_URL": self.url, "JOBLEDGER_TOKEN": token or self.token}

    def close(self):
        for ledger in self._opened:
            ledger.close()


@pytest.fixture
def served(cli):
    running = Served(cli)
    yield running
    running.close()


@pytest.fixture
def certificate(workdir, monkeypatch):
    """Self-signed, and trusted by the test and its commands."""
    files = [str(workdir / name) for name in ("certificate.pem", "key.pem")]
    subprocess.run(
        [tool("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test",
         "-addext", "subjectAltName=IP:127.0.0.1", "-out", files[0], "-keyout", files[1]],
        check=True, capture_output=True,
    )  # fmt: skip
    monkeypatch.setenv("SSL_CERT_FILE", files[0])
    link._trust.cache_clear()
    return files


@pytest.fixture
def eventually():
    """Waits until a function gives something true, and gives that."""

    def wait(condition, seconds=30):
        deadline = time.monotonic() + seconds
        while not (value := condition()):
            assert time.monotonic() < deadline, "the condition never held"
            time.sleep(0.02)
        return value

    return wait


@pytest.fixture(scope="session")
def shared():
    """Real job files and the peers' benchmarks, which are kept beside the repository."""
    if not (REPOSITORY.parent / "shared").is_dir():
        pytest.skip("../shared is not there")
    return REPOSITORY.parent / "shared"
