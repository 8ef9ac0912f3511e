"""Namespaces of the campaign's own.

In them an ordinary user can mount a disk, a signal or a connection can reach nothing else on the
machine, every process that is seen is the campaign's, and none outlives it.
"""

import fcntl
import os
import socket
import struct
import subprocess
import sys

import psutil

_UNSHARE = [
    "unshare", "--user", "--map-root-user", "--mount", "--ipc", "--net", "--pid", "--fork",
    "--kill-child", "--mount-proc",
]  # fmt: skip
_INSIDE = "CHAOS_IS_ISOLATED"
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1


def obstacle() -> str | None:
    """Why this machine cannot run a campaign, if it cannot."""
    tried = subprocess.run(["env", *_UNSHARE, "true"], capture_output=True, text=True)
    if tried.returncode:
        return f"a campaign needs user namespaces, and util-linux's unshare: {tried.stderr.strip()}"
    return None


def enter() -> None:
    """Start this program again, inside them."""
    if not (os.environ.pop(_INSIDE, None) and os.getppid() == 1):
        if reason := obstacle():
            sys.exit(reason)
        # The shell is process 1, and reaps orphans.
        command = [*_UNSHARE, "sh", "-c", '"$@"; exit $?', "sh", sys.executable, *sys.orig_argv[1:]]
        os.execvpe(command[0], command, os.environ | {_INSIDE: "1"})
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))


def strangers(but: int) -> list[str]:
    """Every live process, except the campaign itself and the tree under `but`."""
    known = {1, os.getpid(), but, *(child.pid for child in psutil.Process(but).children(True))}
    return [
        f"{each.pid} {' '.join(each.info['cmdline'] or ())}"
        for each in psutil.process_iter(["cmdline", "status", "ppid"])
        if each.pid not in known and each.info["ppid"] != but and each.info["status"] != "zombie"
    ]
