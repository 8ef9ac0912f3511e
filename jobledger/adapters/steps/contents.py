"""Digests of what steps read and write, which are what the cache goes by."""

import hashlib
import os
import shlex
import shutil
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress

from jobledger.domain.job.work import Work
from jobledger.engine.messages import Order

#: The digest of what cannot be seen. It is never taken to be the same as before.
UNSEEN = ""


def tree(files: Mapping[str, str]) -> str:
    """Of paths by name. A lone file with no name has its own SHA-256."""
    whole = hashlib.sha256()
    for name, path in sorted(files.items()):
        with open(path, "rb") as file:
            one = hashlib.file_digest(file, "sha256")
        if not name:
            return one.hexdigest()
        whole.update(os.fsencode(name) + b"\0" + one.digest())
    return whole.hexdigest()


def at(path: str) -> str:
    if not os.path.isdir(path):
        return tree({"": path}) if os.path.isfile(path) else UNSEEN
    walk = os.walk(path, followlinks=True)
    paths = (f"{top}/{name}" for top, _, names in walk for name in names)
    return tree({os.path.relpath(each, path): each for each in paths if os.path.isfile(each)})


def hit(work: Work, inputs: dict[str, str], digest: Callable[[str], str]) -> str | None:
    for each in work.candidates if UNSEEN not in inputs.values() else ():
        stands = (then != UNSEEN and digest(name) == then for name, then in each.outputs.items())
        if each.inputs == inputs and all(stands):
            return each.step
    return None


def named_files(order: Order, directory: str) -> Iterator[str]:
    """A job's program, its module, and the files that its words name, even in a shell line."""
    spec, context = order.spec, order.context
    words = [*spec.command, spec.stdin or ""]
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
    if spec.command and "/" not in spec.command[0]:
        search = (context.env | (spec.env or {})).get("PATH")
        words.append(shutil.which(spec.command[0], path=search) or "")
    for word in {*words, *(word.partition("=")[2] for word in words)}:
        if os.path.isfile(path := os.path.normpath(os.path.join(directory, word))):
            yield path
