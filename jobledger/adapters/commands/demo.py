"""`demo`: the real commands, on real jobs, in a ledger that is thrown away."""

import json
import os
import shlex
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TextIO

import click

from jobledger.adapters.commands import showroom, terminal
from jobledger.adapters.commands.command import command
from jobledger.domain.errors import JobledgerError

_FILES = {
    "readings.txt": "18.5\n21.0\n19.5\n23.0\n",
    "average.sh": "awk '{ s += $1 } END { print \"mean\", s / NR }' readings.txt | tee mean.txt\n",
    "flaky.sh": (
        'if [ "$JOBLEDGER_ATTEMPT" = 1 ]; then echo "the licence server is busy" >&2; exit 75; fi\n'
        'echo "got a licence"\n'
    ),
}

#: A heading, or a command with the exit status that it must have.
_TOUR: list[str | tuple[str, int]] = [
    "A job with a sandbox: its input files are stored, and travel with it.",
    ("submit --name average --input average.sh --input readings.txt --output mean.txt"
     " -- sh average.sh", 0),
    "A job that fails its sanity checks. It is recorded, with every problem found.",
    ("submit --name misplaced --vo lhcb --input-data /atlas//run1.raw --input missing.cfg"
     " -- sh analyse.sh", 1),
    "A job that fails once, and may be retried.",
    ("submit --name flaky --retries 1 -- sh flaky.sh", 0),
    "Nothing has run yet. Why?",
    ("why 1", 0),
    ("worker --until-idle", 0),
    ("list", 0),
    "Each job's whole story is in the log, with every attempt's output.",
    ("history 1", 0),
    ("outputs 1 mean.txt", 0),
    ("history 2", 0),
    ("history 3", 0),
    ("logs 3 --attempt 1", 0),
    ("logs 3", 0),
    "State is a fold of those events, so it can be replayed, to any point.",
    ("replay --job 3", 0),
    ("replay --position 10", 0),
    ("replay --rebuild", 0),
]  # fmt: skip


class _Scratch:
    """A directory and a ledger that are thrown away."""

    def __init__(self, directory: str) -> None:
        self._directory = directory
        self._env = {k: v for k, v in os.environ.items() if not k.startswith("JOBLEDGER_")}
        self._env["JOBLEDGER_HOME"] = f"{directory}/home"

    def write(self, files: Mapping[str, str]) -> None:
        for name, text in files.items():
            Path(self._directory, name).write_text(text)

    def start(self, line: str, stdout: int) -> subprocess.Popen[bytes]:
        argv = [sys.executable, "-m", "jobledger", *shlex.split(line)]
        return subprocess.Popen(argv, cwd=self._directory, env=self._env, stdout=stdout)

    def run(self, line: str, stdout: int = subprocess.DEVNULL, status: int = 0) -> None:
        if (found := self.start(line, stdout).wait()) != status:
            raise JobledgerError(f"the demo stopped: `{line}` exited with {found}")


@command()
@click.option("--serve", is_flag=True, help="Open the web console on a lively ledger instead.")
def demo(serve: bool, as_json: bool) -> None:
    """Take a short tour on real jobs, in a ledger of its own that is removed afterwards.

    With --json, the tour goes to stderr, and its jobs are printed at the end.
    """
    out = sys.stderr if as_json else sys.stdout
    with tempfile.TemporaryDirectory(prefix="jobledger-demo-") as directory:
        scratch = _Scratch(directory)
        scratch.write(_FILES)
        try:
            (_serve if serve else _tour)(scratch, out, as_json)
        finally:
            scratch.start("db stop", subprocess.DEVNULL).wait()
    print("\nThat ledger is gone. Start your own with: jobledger run -- echo hello", file=out)


def _tour(scratch: _Scratch, out: TextIO, as_json: bool) -> None:
    for step in _TOUR:
        if isinstance(step, str):
            print(f"\n{terminal.coloured(f'# {step}', bold=True)}", file=out, flush=True)
        else:
            print(f"\n$ jobledger {step[0]}", file=out, flush=True)
            scratch.run(step[0], out.fileno(), step[1])
    if as_json:
        scratch.run("list --json", sys.stdout.fileno())


def _serve(scratch: _Scratch, out: TextIO, as_json: bool) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), ExitStack() as stack:

        def start(line: str, stdout: int) -> subprocess.Popen[bytes]:
            process = stack.enter_context(scratch.start(line, stdout))
            stack.callback(process.terminate)
            return process

        server = start("serve --json --port 0 --log-level warning", subprocess.PIPE)
        if not (server.stdout and (line := server.stdout.readline())):
            raise JobledgerError("the demo stopped: its server did not start")
        print(
            "Filling a ledger. The cluster's month is made up, and the other jobs are real.",
            file=out,
        )
        scratch.write(showroom.files(json.dumps(sys.executable)))
        start("worker --slots 4 --grace 0s --log-level warning", subprocess.DEVNULL)
        for each in showroom.COMMANDS:
            scratch.run(each)
        link = "{url}/console/login#token={token}".format_map(json.loads(line))
        print(f"Log in at {link}\nCtrl-C ends the demo.", file=out, flush=True)
        if as_json:
            print(json.dumps({"link": link}), flush=True)
        elif out.isatty():
            click.launch(link)
        server.wait()
