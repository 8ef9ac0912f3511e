"""Jobs that a test can watch and hold: each run leaves its process id, and waits at a gate."""

import shlex
from pathlib import Path


def is_alive(pid):
    try:
        return Path(f"/proc/{int(pid)}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


class Probe:
    def __init__(self, directory, name="job"):
        self._marks, self._gate = Path(directory, f"{name}.marks"), Path(directory, f"{name}.gate")

    @property
    def mark(self):
        return f"echo $$ >> {shlex.quote(str(self._marks))}"

    @property
    def wait(self):
        return f"until [ -e {shlex.quote(str(self._gate))} ]; do sleep 0.05; done"

    @property
    def command(self):
        return f"{self.mark}; {self.wait}"

    def open(self):
        self._gate.touch()

    def runs(self):
        return list(map(int, self._marks.read_text().split())) if self._marks.exists() else []

    def alive(self):
        return [pid for pid in self.runs() if is_alive(pid)]
