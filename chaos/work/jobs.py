"""What the jobs do. Each leaves a mark as it begins, and another as it ends.

All marks go to one file, so their order there is the order in which things really happened.
A runner imports this, so it imports nothing heavy.
"""

import os
import sys
import time

#: The same as `run`, for /bin/sh. Its last argument is more to do.
SCRIPT = r"""
mark() { printf '\n%s;' "$JOBLEDGER_JOB_ID $JOBLEDGER_ATTEMPT $1 $2" >>"$CHAOS_MARKS"; }
mark "$1" began
[ "$2" = 0 ] || sleep "$2"
status=0
eval "$4" || status=4
[ "$JOBLEDGER_ATTEMPT" -gt "$3" ] || status=3
mark "$1" $status
exit $status
"""


def run(name: str, seconds: float, failures: int, prints: int) -> str:
    """Its first attempts, up to `failures`, exit with 3. It prints its name `prints` times."""
    _mark(name, "began")
    time.sleep(seconds)
    if prints:
        sys.stdout.write(f"{name}\n" * prints)
        sys.stdout.flush()
    if int(os.environ["JOBLEDGER_ATTEMPT"]) <= failures:
        _mark(name, "3")
        sys.exit(3)
    _mark(name, "0")
    return name


def trial(name: str, x: float) -> float:
    run(name, 0.02, 0, 0)
    return x


def _mark(name: str, what: str) -> None:
    env = os.environ
    with open(env["CHAOS_MARKS"], "ab", buffering=0) as file:
        file.write(
            f"\n{env['JOBLEDGER_JOB_ID']} {env['JOBLEDGER_ATTEMPT']} {name} {what};".encode()
        )
