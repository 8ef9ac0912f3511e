"""Docker's command lines, and SageMaker's protocol for a server, against a stand-in program."""

import json
import os
import sys

import pytest

from jobledger.domain.job.spec import Spec
from tests.adapters.executors.background import Background
from tests.adapters.executors.probe import is_alive
from tests.adapters.steps.runs import Runs, pack, texts, transform

#: Its container is a server that, like a daemon's child, heeds only `docker kill`.
DOCKER = """
import json, os, re, signal, sys, time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

home = Path(__file__).parent
with open(home / "calls", "a") as calls:
    print(json.dumps(sys.argv[1:]), file=calls)
if sys.argv[1] == "kill":
    os.kill(int((home / "pid").read_text()), signal.SIGKILL)
if sys.argv[1] != "run" or os.environ["ACT"] == "dies":
    sys.exit(4)
signal.signal(signal.SIGTERM, signal.SIG_IGN)
(home / "pid").write_text(str(os.getpid()))
pings = iter([503, 200])


class Handler(BaseHTTPRequestHandler):
    def say(self, status, text=""):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(text.encode())

    def do_GET(self):
        if self.path == "/ping":
            return self.say(next(pings))
        self.say(200, '{"BatchStrategy": "SINGLE_RECORD"}')

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        time.sleep(600 * (os.environ["ACT"] == "hangs"))
        said = [self.path, self.headers["Content-Type"], os.environ["SAGEMAKER_BATCH"], body]
        self.say(500 if os.environ["ACT"] == "errs" else 200, " ".join(said))


port = re.search(r"--publish=127.0.0.1:(\\d+):8080", " ".join(sys.argv))[1]
HTTPServer(("127.0.0.1", int(port)), Handler).serve_forever()
"""


@pytest.fixture
def docker(run, ledger, workdir, tmp_path, monkeypatch):
    (home := tmp_path / "bin").mkdir()
    (home / "docker").write_text(f"#!{sys.executable}\n{DOCKER}")
    (home / "docker").chmod(0o755)
    monkeypatch.setenv("PATH", f"{home}:{os.environ['PATH']}")
    (workdir / "rows").write_text("1\n2\n")
    pack("model.tgz", {"m": ""})
    runs = Runs(ledger, maps={"s3://b": str(workdir)})
    runs.job = Spec(env={"JOBLEDGER_CONTAINER_RUNTIME": "docker"}, memory=1 << 29)
    runs.calls = lambda: list(map(json.loads, (home / "calls").read_text().splitlines()))
    runs.pid = lambda: (home / "pid").exists() and (home / "pid").read_text()
    return runs


def test_records_go_to_the_server_as_it_asks_and_then_it_is_removed(docker):
    docker("Transform", *transform({"ACT": "answers"}), job=docker.job)
    assert texts("out") == {"rows.out": "".join(f"/invocations text/csv true {n}\n" for n in "12")}
    run, kill, remove = docker.calls()
    name = run[2].removeprefix("--name=")
    assert (run[:2], run[-2:]) == (["run", "--rm"], ["i", "serve"])
    assert {"--init", f"--user={os.getuid()}:{os.getgid()}", f"--memory={1 << 29}"} <= set(run)
    assert "--env=ACT" in run and "answers" not in " ".join(run)
    assert (kill, remove) == (["kill", name], ["rm", "--force", name])
    assert not is_alive(docker.pid())


@pytest.mark.parametrize(("act", "words"), [("errs", "answered 500"), ("dies", "with status 4")])
def test_a_server_that_fails_fails_its_step(docker, act, words):
    docker.failure("Transform", *transform({"ACT": act}), job=docker.job)
    assert words in docker.logs("stderr")
    assert not os.path.exists("out")


def test_a_cancel_removes_the_container(docker, ledger, eventually):
    docker.start("Transform", *transform({"ACT": "hangs"}), job=docker.job)
    (workers := Background(ledger)).start("local")
    try:
        pid = eventually(docker.pid)
        docker.stop()
        eventually(lambda: docker.calls()[-1][0] == "rm" and not is_alive(pid))
    finally:
        workers.stop()
    assert not os.path.exists("out")
