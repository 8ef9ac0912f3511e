"""Seeing an attempt's files from the worker: where they lie, or in a copy if that is over ssh."""

import os
from collections.abc import Iterable, Sequence

from jobledger.adapters.executors.batch.spool import Spool
from jobledger.adapters.executors.local.collection import LARGEST

_AT_ONCE = 8 << 20
#: Each file that a pattern may stand for, as `SIZE NAME`, or `- NAME` if it leads outside.
_LIST = r"""
cd -- "$1" 2>/dev/null || exit 0
top=$(pwd -P)
shopt -s globstar nullglob
IFS=
while read -rd '' pattern; do
    for name in "$pattern" $pattern; do
        [ -e "$name" ] || continue
        case $name in /* | .. | ../* | */.. | */../*) continue ;; esac
        find -L "./$name" -xtype l -printf 'l%s %p\0' -o -type f -printf 'f%s %p\0' 2>/dev/null |
            while read -rd '' found; do
                path=${found#* }
                if [[ $(realpath -- "$path")/ != "${top%/}"/* ]]; then printf -- '- %s\0' "$path"
                elif [ -f "$path" ]; then printf '%s\0' "${found:1}"; fi
            done
    done
done
"""


class Mirror:
    def __init__(self, spool: Spool, directory: str) -> None:
        self._spool, self._directory = spool, directory

    def path(self, token: str, remote: str) -> str:
        """Where a file of the cluster is, or will be once it has been fetched for this attempt."""
        return f"{self.copies(token)}{remote}" if self._spool.shell.is_remote else remote

    def copies(self, token: str) -> str:
        return f"{self._directory}/{token}.in"

    def fetch(self, files: Iterable[tuple[str, str]], is_final: bool) -> None:
        """Bring the copies of growing files, each with its token, up to date or some way there."""
        if self._spool.shell.is_remote and (wanted := {r: self.path(t, r) for t, r in files}):
            sizes = self._spool.sizes(wanted)
            self._copy([(remote, wanted[remote], size) for remote, size in sizes.items()], is_final)

    def fetch_matching(self, token: str, root: str, patterns: Sequence[str], whole: bool) -> str:
        """Gives a directory in which the patterns find what they would in the cluster's `root`."""
        if not self._spool.shell.is_remote:
            return root
        os.makedirs(copy := self.path(token, root), exist_ok=True)
        files: list[tuple[str, str, int]] = []
        outside: tuple[str, ...] = ()
        listing = self._spool.shell.script(_LIST, root, items=patterns)
        for entry in sorted(set(listing.split(b"\0")[:-1])):
            size, _, name = os.fsdecode(entry).partition(" ")
            if (target := os.path.normpath(f"{copy}/{name}")).startswith(outside):
                continue
            if not target.startswith(f"{os.path.normpath(copy)}/"):
                continue
            os.makedirs(os.path.dirname(target), exist_ok=True)
            if size == "-":
                outside += (f"{target}/",)
                if not os.path.lexists(target):
                    os.symlink(os.devnull, target)
                continue
            with open(target, "ab") as file:
                # Of a file that is too large to keep, only the size matters.
                file.truncate(0 if whole or int(size) <= LARGEST else int(size))
            files.append((f"{root}/{name}", target, int(size)))
        self._copy(files, is_final=True)
        return copy

    def _copy(self, files: Sequence[tuple[str, str, int]], is_final: bool) -> None:
        while True:
            pieces, targets, room = [], [], _AT_ONCE
            for remote, local, size in files:
                start = os.path.getsize(local) if os.path.exists(local) else 0
                if (length := min(size - start, room)) > 0:
                    pieces.append((remote, start, length))
                    targets.append(local)
                    room -= length
            contents = self._spool.read(pieces) if pieces else []
            for local, data in zip(targets, contents, strict=True):
                os.makedirs(os.path.dirname(local), exist_ok=True)
                with open(local, "ab") as file:
                    file.write(data)
            if room or not is_final:
                return
