"""Digests of what steps read and write, which are what the cache goes by."""

import hashlib
import os
import shlex
import shutil
import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress

from jobledger.adapters.executors.local import products
from jobledger.adapters.steps.shell_words import Expansion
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


def matching(directory: str, pattern: str) -> str:
    """Of one of a job's `outputs`, which may be a glob."""
    if os.path.lexists(path := os.path.join(directory, pattern)):
        return at(path)
    paths = {name: os.path.join(directory, name) for name in products.matching(directory, pattern)}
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
