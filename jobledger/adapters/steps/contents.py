"""Digests of what steps read and write, which are what the cache goes by."""

import hashlib
import os
import shlex
import shutil
import sys
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress

from jobledger.adapters.executors.local import products
from jobledger.adapters.steps.shell_words import Expansion
from jobledger.domain.job.work import Work
from jobledger.engine.messages import Order

#: The digest of what cannot be seen. It is never taken to be the same as before.
UNSEEN = ""
Visit = Callable[[str], None]
#: A file system's clock may stand still for this many nanoseconds.
_TICK = 2 * 10**9


class Stamps:
    """Tells whether files were touched, even if their contents are as before."""

    def __init__(self) -> None:
        self._taken: dict[str, tuple[int, ...] | None] = {}
        #: One had changed so lately that another change could leave its times the same.
        self.are_fresh = False

    def take(self, path: str) -> None:
        stamp = self._taken.setdefault(path, _stamp(path))
        self.are_fresh |= stamp is None or stamp[0] > time.time_ns() - _TICK

    def have_moved(self) -> bool:
        return any(_stamp(path) != stamp for path, stamp in self._taken.items())


def _stamp(path: str) -> tuple[int, ...] | None:
    """It is opened, since only then does NFS ask its server."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            it, link = os.fstat(descriptor), os.lstat(path)
        finally:
            os.close(descriptor)
    except OSError:
        return None
    return it.st_ctime_ns, it.st_mtime_ns, it.st_ino, it.st_size, link.st_ctime_ns


def tree(files: Mapping[str, str], tags: Mapping[str, str] | None = None) -> str:
    """Of paths by name, and of S3's tags by name. A lone file with no name has its own SHA-256."""
    digests = {name: hashlib.sha256(tag.encode()).digest() for name, tag in (tags or {}).items()}
    for name, path in files.items():
        with open(path, "rb") as file:
            digests[name] = hashlib.file_digest(file, "sha256").digest()
    if "" in digests:
        return digests[""].hex()
    named = (os.fsencode(name) + b"\0" + digest for name, digest in sorted(digests.items()))
    return hashlib.sha256(b"".join(named)).hexdigest()


def at(path: str, visit: Visit) -> str:
    """`visit` is told of each file and directory, before any file is read."""
    if os.path.isfile(path):
        visit(path)
        return tree({"": path})
    if not os.path.isdir(path):
        return UNSEEN
    files = {}
    for top, _, names in os.walk(path, followlinks=True):
        visit(top)
        for each in filter(os.path.isfile, (f"{top}/{name}" for name in names)):
            visit(each)
            files[os.path.relpath(each, path)] = each
    return tree(files)


def matching(directory: str, pattern: str, visit: Visit) -> str:
    """Of one of a job's `outputs`, which may be a glob."""
    if os.path.lexists(path := os.path.join(directory, pattern)):
        return at(path, visit)
    paths = {name: os.path.join(directory, name) for name in products.matching(directory, pattern)}
    for each in paths.values():
        visit(each)
    return tree(paths) if paths and all(map(os.path.isfile, paths.values())) else UNSEEN


def of_variables(values: Mapping[str, str], salt: str) -> str:
    """It enters the log and a value may be secret, so it is one digest, and slow to guess at."""
    said = os.fsencode("\0".join(f"{name}={value}" for name, value in sorted(values.items())))
    return hashlib.scrypt(said, salt=salt.encode(), n=1 << 14, r=8, p=1, dklen=32).hex()


def hit(
    work: Work, inputs: dict[str, str], digest: Callable[[str], str], kept: Collection[str]
) -> str | None:
    """A candidate that recorded no digest of one of the outputs in `kept` cannot vouch for it."""
    for each in work.candidates if UNSEEN not in inputs.values() else ():
        stands = (then != UNSEEN and digest(name) == then for name, then in each.outputs.items())
        if each.inputs == inputs and each.outputs.keys() >= set(kept) and all(stands):
            return each.step
    return None


def named_files(order: Order, directory: str, line: Expansion, search: str | None) -> Iterator[str]:
    """A job's program, its module, and the files that its words name, even in a shell line."""
    spec, context = order.spec, order.context
    words = [*line.words, spec.stdin or ""]
    for word in spec.command:
        with suppress(ValueError):
            lexer = shlex.shlex(word, posix=True, punctuation_chars=True)
            lexer.whitespace_split = True
            words += list(lexer)
    modules = [words[n + 1] for n, word in enumerate(words[:-1]) if word == "-m"]
    for module in [spec.function.partition(":")[0]] if spec.function else modules:
        roots = (directory, context.import_path or context.directory, *sys.path)
        ends = ("/__main__.py", "/__init__.py", ".py")
        paths = (f"{root}/{module.replace('.', '/')}{end}" for root in roots for end in ends)
        words.append(next(filter(os.path.isfile, paths), ""))
    words += [shutil.which(name, path=search) or "" for name in line.programs if "/" not in name]
    for word in {*words, *(word.partition("=")[2] for word in words)}:
        if os.path.isfile(path := os.path.normpath(os.path.join(directory, word))):
            yield path
