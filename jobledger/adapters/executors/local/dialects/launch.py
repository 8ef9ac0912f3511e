"""Become the job's script, after setting its umask and arranging its `--signal`."""

import argparse
import os
import signal
import time
from contextlib import suppress

_POLL_SECONDS = 0.1


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--umask", type=int)
    parser.add_argument("--signal")
    parser.add_argument("--after", type=float)
    parser.add_argument("--steps")
    parser.add_argument("argv", nargs="+")
    options = parser.parse_args()
    if options.umask is not None:
        os.umask(options.umask)
    if options.signal:
        _signal_later(signal.Signals[f"SIG{options.signal}"], options.after, options.steps)
    # Python ignores these, and the script would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(options.argv[0], options.argv)


def _signal_later(number: int, delay: float, steps: str | None) -> None:
    script, due = os.getpid(), time.monotonic() + delay
    # Forked twice, so that the script has no child that it did not start.
    if child := os.fork():
        os.waitpid(child, 0)
        return
    if not os.fork():
        os.closerange(0, 3)
        with suppress(OSError):
            while (left := due - time.monotonic()) > 0:
                time.sleep(min(left, _POLL_SECONDS))
                os.kill(script, 0)
            for target in map(int, os.listdir(steps)) if steps else [script]:
                with suppress(ProcessLookupError):
                    os.kill(target, number)
    os._exit(0)


if __name__ == "__main__":
    main()
