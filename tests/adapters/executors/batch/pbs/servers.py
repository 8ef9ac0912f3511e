"""A PBS server for a test: the fake, or the real one whose commands are in `$TEST_PBS_BIN`."""

import getpass
import json
import os
import shlex
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.adapters.executors.batch.pbs.fake import commands, state

REAL = os.environ.get("TEST_PBS_BIN")


class Server:
    """What any user can do. The rest takes a manager, and so skips the test on a real server."""

    def __init__(self, bin):
        self.bin = Path(bin)
        self._before = set(self._unfinished())

    @property
    def options(self):
        """For a site."""
        return {"bin": str(self.bin)}

    def run(self, name, *argv, input=""):
        return subprocess.run(
            [self.bin / name, *argv], input=input, capture_output=True, timeout=60,
            encoding="utf-8", errors="surrogateescape",
        )  # fmt: skip

    def submit(self, script, *options):
        """The id, without the server's name."""
        done = self.run("qsub", "-f", "-j", "oe", "-o", os.devnull, *options, input=script)
        assert not done.returncode, done.stderr
        return done.stdout.partition(".")[0]

    def attributes(self, id):
        listed = self.run("qstat", "-xfw", id).stdout or self.run("qstat", "-fw", id).stdout
        return dict(line.strip().partition(" = ")[::2] for line in listed.split("\n")[1:] if line)

    def wait(self, id, **wanted):
        """Until each of these attributes starts so. A job that is not listed has none."""
        deadline = time.monotonic() + 60
        while True:
            job = self.attributes(id)
            if all(job.get(name, "gone").startswith(text) for name, text in wanted.items()):
                return job
            assert time.monotonic() < deadline, job
            time.sleep(0.05)

    def named(self, prefix):
        """The ids of the jobs and arrays whose names start so, ended or not."""
        ids = self.run("qselect", "-x").stdout or self.run("qselect").stdout
        ids = [id.partition(".")[0] for id in ids.split()]
        return [id for id in ids if self.attributes(id).get("Job_Name", "").startswith(prefix)]

    def close(self):
        """Delete what the account has submitted since the test began."""
        if left := set(self._unfinished()) - self._before:
            self.run("qdel", *left)

    def _unfinished(self):
        return self.run("qselect", "-u", getpass.getuser()).stdout.split()

    def _needs_a_manager(self, *args, **options):
        pytest.skip("this would change the real server, or needs its queues to be the fake's")

    has_test_queues = down = keep_history = fail_node = mend_node = _needs_a_manager
    rerun = preempt = lose_next_answer = calls = _needs_a_manager


class Fake(Server):
    """One node of 16 CPUs and 2 GPUs, the queues of `state.QUEUES`, and history."""

    def __init__(self, directory):
        self._directory = Path(directory)
        (self._directory / "bin").mkdir(parents=True)
        for name in commands.COMMANDS:
            argv = shlex.join([*state.python("commands"), str(directory), name])
            (program := self._directory / "bin" / name).write_text(f'#!/bin/sh\nexec {argv} "$@"\n')
            program.chmod(0o755)
        self.bin = self._directory / "bin"

    def has_test_queues(self):
        pass

    @contextmanager
    def down(self):
        """Jobs run on meanwhile."""
        self._set(is_down=True)
        try:
            yield
        finally:
            self._set(is_down=False)

    def keep_history(self, keeps):
        self._set(history=keeps)

    def lose_next_answer(self):
        """qsub makes its next job, and then fails."""
        self._set(loses_answer=True)

    def fail_node(self):
        with state.opened(self._directory) as server:
            server.settings["node_is_down"] = True
            for id in self._running(server):
                server.stop(id, "node")

    def mend_node(self):
        self._set(node_is_down=False)
        self.run("qdel")

    def rerun(self, id):
        with state.opened(self._directory) as server:
            server.stop(id, "rerun")

    def preempt(self, id):
        """As the scheduler does with `preempt_order=D`."""
        with state.opened(self._directory) as server:
            server.delete(id, "Scheduler")

    def calls(self, name):
        """The arguments of each call to a command."""
        lines = (self._directory / "calls").read_text().splitlines()
        return [argv[1:] for argv in map(json.loads, lines) if argv[0] == name]

    def close(self):
        self.fail_node()
        deadline = time.monotonic() + 30
        errors = self._directory / "errors"
        while self._running(state.Server(self._directory)) and time.monotonic() < deadline:
            time.sleep(0.02)
        assert not (errors.exists() and errors.read_text())

    def _running(self, server):
        return [id for id, job in server.jobs.items() if job["job_state"] == "R"]

    def _set(self, **settings):
        with state.opened(self._directory) as server:
            server.settings |= settings
