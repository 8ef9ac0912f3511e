"""The directory that a site's workers share with its jobs.

`jobs/TOKEN/` has an attempt's files, `steps/TOKEN/` a pipeline step's, and `logs/` what the
scheduler wrote. All that is known of an attempt is in the names of the empty files in `marks/`, so
one listing tells of every job.
"""

import os
import re
import time
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple, Self

from msgspec import Struct

from jobledger.adapters.executors.batch.settings import Settings
from jobledger.adapters.executors.batch.shell import Outage, Shell
from jobledger.domain.errors import Refused

_EACH = "while IFS= read -rd '' item; do"
_OPEN = """
root=${1:-$HOME/.cache}/jobledger-$(id -un)/$2
umask 077
mkdir -p -- "$root"/{jobs,steps,marks,logs} && [ -O "${root%/*}" ] && printf '%s\\0' "$root" "$HOME"
"""
_REMOVE = """
xargs -0r bash -c 'rm -rf -- "$@" || { chmod -fR u+rwx -- "$@"; rm -rf -- "$@"; }' _ || true
"""
#: A file that has shrunk is padded, so that the pieces after it keep their places.
_READ = """
while IFS= read -rd '' path && read -rd '' start && read -rd '' size; do
    { tail -c "+$((start + 1))" -- "$path"; cat /dev/zero; } 2>/dev/null | head -c "$size"
done
"""


class Exit(NamedTuple):
    """How the job's command ended, by its own account."""

    at: int
    #: Negative for a signal.
    code: int
    #: The scheduler had sent SIGTERM.
    was_told: bool
    was_overdue: bool
    #: Its directory or its streams could not be opened.
    was_unprepared: bool


class Marks(Struct, gc=False):
    """Times are the cluster's, in microseconds."""

    #: The name of each request that it was, or was about to be, part of, and its index there.
    sent: tuple[tuple[str, int | None], ...] = ()
    began_at: int | None = None
    #: The job that claimed it.
    native_id: str | None = None
    exit: Exit | None = None
    #: The scheduler started that job once more, and it did nothing.
    was_rerun: bool = False


class Spool:
    def __init__(self, shell: Shell, root: str, home: str) -> None:
        self.shell, self.root, self.home = shell, root, home
        #: Added to the cluster's time, it gives `time.monotonic_ns()` in microseconds.
        self.offset = 0

    @classmethod
    def open(cls, shell: Shell, settings: Settings, name: str) -> Self:
        """Make the directory if need be. Only the cluster's user can enter it."""
        done = shell.run(["bash", "-c", _OPEN, "jobledger", settings.scratch or "", name])
        remedy = "give the site another with `site set --scratch DIR`"
        if done.status:
            why = done.complaint if done.stderr else "its jobledger directory is another user's"
            raise Refused(f"cannot use the site's scratch directory: {why}: {remedy}")
        root, home, _ = map(os.fsdecode, done.stdout.split(b"\0"))
        if found := re.search(r"""[\s'"\\%:,$]""", root):
            raise Refused(f"a scheduler would misread the {found[0]!r} in {root}: {remedy}")
        return cls(shell, os.path.normpath(root), home)

    def directory(self, token: str) -> str:
        return f"{self.root}/jobs/{token}"

    def bench(self, token: str) -> str:
        return f"{self.root}/steps/{token}"

    def log(self, name: str) -> str:
        return f"{self.root}/logs/{name}"

    def logs(self, marks: Marks) -> list[str]:
        """Where the scheduler may have written of an attempt. Torque puts a `-` before an index."""
        return [
            self.log(name) + suffix
            for name, index in marks.sent
            for suffix in ([""] if index is None else [f".{index}", f"-{index}"])
        ]

    @staticmethod
    def sent_mark(token: str, name: str, index: int | None) -> str:
        return f"marks/{token},sent,{name},{'' if index is None else index}"

    def survey(self, with_unmarked: bool = False) -> dict[str, Marks]:
        """By token. An attempt is unmarked if its worker died while sending its files."""
        code = 'cd -- "$1" && ls -f marks && { [ -z "$2" ] || ls -f jobs steps; } && date +%s%6N'
        listing = self.shell.script(code, self.root, "y" * with_unmarked)
        *names, now = listing.decode(errors="replace").splitlines()
        self.offset = time.monotonic_ns() // 1000 - int(now)
        found: dict[str, Marks] = {}
        for token, *words in (name.split(",") for name in names if name.startswith("jl-")):
            marks = found.get(token) or found.setdefault(token, Marks())
            match words:
                case ["sent", name, index]:
                    marks.sent += ((name, int(index) if index.isdigit() else None),)
                case ["began", at, native_id] if at.isdigit():
                    marks.began_at, marks.native_id = int(at), native_id
                case ["ended", at, status, flags] if (at + status).isdigit():
                    number = 128 - int(status) if "s" in flags else int(status)
                    marks.exit = Exit(int(at), number, "t" in flags, "w" in flags, "u" in flags)
                case ["again"]:
                    marks.was_rerun = True
        return found

    def revoke(self, tokens: Collection[str]) -> None:
        """Take the claims that are left, so that no job can start these attempts any more."""
        claims = [f"{self.directory(token)}/claim" for token in tokens]
        self.shell.script("xargs -0r mkdir -- 2>/dev/null; true", items=claims)

    def remove(self, attempts: dict[str, Marks]) -> None:
        """The marks go last, so that a removal that was cut short is done again."""
        paths = [place(token) for token in attempts for place in (self.directory, self.bench)]
        paths += [log for marks in attempts.values() for log in self.logs(marks)]
        marked = (f"{self.root}/marks/{name}" for name in self._marks_of(attempts))
        self.shell.script(_REMOVE, items=[*paths, *marked])

    def existing(self, directories: Iterable[str]) -> set[str]:
        code = f"""{_EACH} [ ! -d "$item" ] || printf '%s\\0' "$item"; done"""
        return set(map(os.fsdecode, self.shell.script(code, items=directories).split(b"\0")[:-1]))

    def sizes(self, paths: Iterable[str]) -> dict[str, int]:
        """Of those that exist."""
        code = r"xargs -0r stat -L --printf '%s %n\0' -- 2>/dev/null; true"
        found = (each.split(b" ", 1) for each in self.shell.script(code, items=paths).split(b"\0"))
        return {os.fsdecode(each[1]): int(each[0]) for each in found if len(each) == 2}

    def read(self, pieces: Sequence[tuple[str, int, int]]) -> list[bytes]:
        """Each piece is a path, an offset and a length."""
        data = self.shell.script(_READ, items=(str(word) for piece in pieces for word in piece))
        if len(data) != sum(length for _, _, length in pieces):
            raise Outage("the login node sent only a part of a job's files")
        found, start = [], 0
        for _, _, length in pieces:
            found.append(data[start : start + length])
            start += length
        return found

    def _marks_of(self, tokens: Collection[str]) -> list[str]:
        names = self.shell.script('ls -f -- "$1/marks"', self.root).decode(errors="replace")
        return [name for name in names.splitlines() if name.partition(",")[0] in tokens]
