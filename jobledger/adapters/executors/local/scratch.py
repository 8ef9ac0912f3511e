"""Attempts' own directories.

One that lies in the site's scratch directory has a link to it in the worker's, by which it is
found if the worker is killed. Run as a program, this removes them: `scratch.py WORKER_DIRECTORY`.
"""

import os
import shutil
import sys
from contextlib import suppress
from typing import NamedTuple, Self


class Scratch(NamedTuple):
    path: str
    link: str | None = None

    @classmethod
    def choose(cls, worker_directory: str, job: str, attempt: int, under: str | None) -> Self:
        name = f"job-{job.replace('[', '_').removesuffix(']')}.{attempt}"
        own = f"{worker_directory}/{name}"
        if under is None:
            return cls(own)
        # Others can write there too, so the name must not be one that they could guess.
        return cls(os.path.join(under, f"jobledger-{name}-{os.urandom(8).hex()}"), own)

    def make(self) -> None:
        """Empty, even if it was made before."""
        self.remove()
        if self.link is not None:
            os.symlink(self.path, self.link)
            with suppress(FileExistsError):  # A file is in the way, and `mkdir` will say so.
                os.makedirs(os.path.dirname(self.path), exist_ok=True)
        os.mkdir(self.path, 0o700)

    def remove(self) -> None:
        _remove_tree(self.path)
        if self.link is not None and not os.path.lexists(self.path):
            with suppress(FileNotFoundError):
                os.unlink(self.link)


def remove_all(worker_directory: str) -> None:
    with suppress(FileNotFoundError):
        for name in os.listdir(worker_directory):
            if name.startswith("job-"):
                path = os.path.join(worker_directory, name)
                is_link = os.path.islink(path)
                (Scratch(os.readlink(path), path) if is_link else Scratch(path)).remove()


def _remove_tree(path: str) -> None:
    shutil.rmtree(path, ignore_errors=True)
    if os.path.isdir(path) and not os.path.islink(path):
        # Some programs leave directories that even their owner may not write in.
        with suppress(OSError):
            os.chmod(path, 0o700)
        for parent, names, _ in os.walk(path):
            for directory in (os.path.join(parent, name) for name in names):
                with suppress(OSError):
                    if not os.path.islink(directory):
                        os.chmod(directory, 0o700)
        shutil.rmtree(path, ignore_errors=True)


if __name__ == "__main__":
    remove_all(sys.argv[1])
