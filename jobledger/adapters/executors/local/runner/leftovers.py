"""What a function leaves behind in its process, which must not reach the next job."""

import _thread
import os
import posix
import signal
import threading


class Leftovers:
    """What importing a module does lasts, as its globals do: it will not be imported again."""

    def __init__(self) -> None:
        self.accept()

    def accept(self) -> None:
        """Take the process as it now is for clean."""
        self.note_variables()
        self._threads = set(threading.enumerate())
        self._umask = os.umask(0o077)
        os.umask(self._umask)

    def note_variables(self) -> None:
        # `os.environ` keeps its values in this dict, which is far quicker to copy and compare.
        self._variables = posix.environ.copy()

    def settle(self) -> bool:
        """After a job: True if the process can serve no other.

        Changes are not undone, since a global may record that they have been made.
        """
        signal.alarm(0)
        if _thread._count() and not self._threads.issuperset(threading.enumerate()):
            # As when a program ends: pools finish their work, and all but daemons are awaited.
            threading._shutdown()  # type: ignore[attr-defined]
            return True
        return posix.environ != self._variables or os.umask(self._umask) != self._umask
