"""`demo`: the real commands, on real jobs, in a ledger that is thrown away."""

import os
import shlex
import subprocess
import sys
import tempfile

from jobledger.adapters.commands import terminal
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


@command()
def demo(as_json: bool) -> None:
    """Take a short tour on real jobs, in a ledger of its own that is removed afterwards.

    With --json, the tour goes to stderr, and its jobs are printed at the end.
    """
    out = sys.stderr if as_json else sys.stdout
    with tempfile.TemporaryDirectory(prefix="jobledger-demo-") as directory:
        env = {
            name: value for name, value in os.environ.items() if not name.startswith("JOBLEDGER_")
        }
        env["JOBLEDGER_HOME"] = f"{directory}/home"
        for name, text in _FILES.items():
            with open(f"{directory}/{name}", "w") as file:
                file.write(text)

        def jobledger(line: str, stdout: int = out.fileno()) -> int:
            argv = [sys.executable, "-m", "jobledger", *shlex.split(line)]
            return subprocess.run(
                argv, cwd=directory, env=env, stdout=stdout, check=False
            ).returncode

        try:
            for step in _TOUR:
                if isinstance(step, str):
                    print(f"\n{terminal.coloured(f'# {step}', bold=True)}", file=out, flush=True)
                    continue
                print(f"\n$ jobledger {step[0]}", file=out, flush=True)
                if (status := jobledger(step[0])) != step[1]:
                    raise JobledgerError(f"the tour stopped: that command exited with {status}")
            if as_json:
                jobledger("list --json", sys.stdout.fileno())
        finally:
            jobledger("db stop", subprocess.DEVNULL)
    print("\nThat ledger is gone. Start your own with: jobledger run -- echo hello", file=out)
