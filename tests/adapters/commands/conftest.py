import fcntl
import os
import pty
import struct
import subprocess
import termios
from contextlib import suppress

import pytest


@pytest.fixture
def on_terminal(cli):
    """Runs a command on a terminal 120 columns wide, and gives all that it wrote there."""

    def run(*args, typed="", status=0, **variables):
        ours, theirs = pty.openpty()
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 40, 120, 0, 0))
        env = {k: v for k, v in os.environ.items() if k not in ("NO_COLOR", "COLUMNS")} | variables
        process = cli.start(*args, stdin=theirs, stdout=theirs, stderr=subprocess.STDOUT, env=env)
        os.close(theirs)
        os.write(ours, typed.encode())
        shown = b""
        with suppress(OSError):  # Linux ends a terminal's output with EIO.
            while piece := os.read(ours, 65536):
                shown += piece
        os.close(ours)
        assert process.wait() == status, shown
        return shown.decode().replace("\r\n", "\n")

    return run
