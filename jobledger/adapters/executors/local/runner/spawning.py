"""Starting a program in a session of its own."""

import os
import signal
from collections.abc import Mapping, Sequence

#: Python ignores some signals, and a worker under nohup others; a job must start with none.
_DEFAULT_SIGNALS = (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGINT, signal.SIGQUIT, signal.SIGHUP)

#: File actions, each `(os.POSIX_SPAWN_DUP2, source, target)`.
Copies = Sequence[tuple[int, int, int]]


def spawn(argv: Sequence[str], env: Mapping[str, str], copies: Copies) -> int:
    """The process's id, which the caller must reap."""
    try:
        return os.posix_spawnp(
            argv[0], list(argv), env, setsid=True, setsigdef=_DEFAULT_SIGNALS, file_actions=copies
        )
    except NotImplementedError:
        # Conda's Pythons are built for a libc that has no such `setsid`.
        return _fork(argv, env, copies)


def _fork(argv: Sequence[str], env: Mapping[str, str], copies: Copies) -> int:
    import subprocess

    def prepare() -> None:
        for number in _DEFAULT_SIGNALS:
            signal.signal(number, signal.SIG_DFL)
        for _, source, target in copies:
            os.dup2(source, target)

    process = subprocess.Popen(
        argv, env=env, close_fds=False, start_new_session=True, preexec_fn=prepare
    )
    process.returncode = 0  # Or else `subprocess` would reap it.
    return process.pid
