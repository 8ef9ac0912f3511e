"""Keeping what an attempt left: its output, its declared files and its data."""

import hashlib
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import IO, Any

from jobledger.adapters.executors.local import products, wire
from jobledger.adapters.executors.local.attempt import Attempt
from jobledger.adapters.storage import moves
from jobledger.adapters.trials import nni
from jobledger.domain import sanity
from jobledger.domain.errors import Refused
from jobledger.domain.job.events import File
from jobledger.domain.quantities import format_size
from jobledger.domain.site.state import Site
from jobledger.engine.messages import Order, Piece

#: Output up to this size travels with its report.
_SMALL = 64 << 10
#: The ledger keeps no larger file, and only this much of the end of a larger stream.
LARGEST = 1 << 30
MOST_OUTPUTS = 1000
#: One report names them all, and must fit in a request to a server.
MOST_DATA = 100_000
#: Live output goes in pieces of this size, up to this much of each stream.
_PIECE, _MOST_LIVE = 1 << 20, 64 << 20
_OUTSIDE = "leads out of the job's directory"

#: Stores a file from where it stands, and gives its digest and size.
Store = Callable[[IO[bytes]], tuple[str, int]]


def is_quick(attempt: Attempt) -> bool:
    spec = attempt.order.spec
    if spec.outputs or spec.output_data or attempt.scratch:
        return False
    if attempt.trial and not attempt.trial.is_quick():
        return False
    return all(_size(tap.path) - tap.offset <= _SMALL for _, tap in _streams(attempt))


def into(contents: list[bytes]) -> Store:
    def store(file: IO[bytes]) -> tuple[str, int]:
        contents.append(file.read(_SMALL))
        return hashlib.sha256(contents[-1]).hexdigest(), len(contents[-1])

    return store


def collect(attempt: Attempt, store: Store) -> tuple[File, ...]:
    if trial := attempt.trial:
        trial.finish()
    kept = (keep_stream(role, tap.path, tap.offset, store) for role, tap in _streams(attempt))
    files = list(filter(None, kept))
    if attempt.began is not None and attempt.order.spec.outputs:
        files += declared(attempt.order, _directory(attempt), store)
    if trial and trial.directory and trial.has_files():
        files += matching([nni.OUTPUT], trial.directory, store)
    return tuple(files)


def keep_stream(role: Any, path: str, offset: int, store: Store) -> File | None:
    if (size := _size(path) - offset) <= 0:
        return None
    skipped = max(size - LARGEST, 0)
    note = f"the first {skipped} bytes are not kept" if skipped else None
    return _keep(role, role, path, offset + skipped, store, note)


def publish(attempt: Attempt, is_wanted: Callable[[], bool]) -> tuple[File, ...]:
    return store_data(attempt.order, attempt.site, _directory(attempt), is_wanted)


def store_data(
    order: Order, site: Site, root: str, is_wanted: Callable[[], bool]
) -> tuple[File, ...]:
    """Copy a successful job's output data to the site's storage: all of it, or none."""
    spec, job, owner = order.spec, order.job, order.owner
    sources, unmade = {}, []
    for entry in sanity.lfns(spec.output_data):
        if entry.startswith("/"):
            directory, _, last = entry.rstrip("/").rpartition("/")
            names = products.named(root, last) if last else []
        else:
            directory = f"{sanity.user_directory(spec, owner)}/{job}"
            names = products.matching(root, entry)
        if not names:
            unmade.append(File("data", entry, note="the job did not make it"))
        for name in names:
            if _shown(name) != name:
                raise Refused(f"the name of {_shown(name)} is not valid Unicode: rename it")
            if products.leads_outside(root, name):
                raise Refused(f"{name} {_OUTSIDE}: copy it there instead")
            sources[f"{directory}/{name}"] = os.path.join(root, name)
    if len(sources) > MOST_DATA:
        raise Refused(
            f"its output data is {len(sources):,} files, and the limit is {MOST_DATA:,}: "
            "pack them into archives"
        )
    return (*moves.stage_out(site, sources, is_wanted), *unmade)


def live(attempt: Attempt) -> Iterator[Piece]:
    """What a running attempt has printed since the last call."""
    for stream, tap in attempt.taps().items():
        sent = (attempt.streamed or {}).get(stream, 0)
        if data := unsent(tap.path, tap.offset, sent):
            attempt.streamed = (attempt.streamed or {}) | {stream: sent + len(data)}
            yield Piece(*attempt.id, stream, sent, data)


def unsent(path: str, offset: int, sent: int) -> bytes:
    """The next piece of a stream that begins at `offset` in a file."""
    if sent < _MOST_LIVE and _size(path) > offset + sent:
        with suppress(OSError), open(path, "rb") as file:
            return os.pread(file.fileno(), _PIECE, offset + sent)
    return b""


def clean_up(attempt: Attempt, has_output: bool) -> None:
    if attempt.began is not None and has_output:
        for name in ("stdout", "stderr", "result"):
            with suppress(FileNotFoundError):
                os.unlink(wire.output_path(attempt.runner_prefix, attempt.began.generation, name))
    if attempt.scratch:
        attempt.scratch.remove()
    if attempt.trial:
        attempt.trial.remove()


def _streams(attempt: Attempt) -> list[tuple[Any, wire.Tap]]:
    found: list[tuple[Any, wire.Tap]] = list(attempt.taps().items())
    if attempt.began is not None and attempt.owns_runner_files:
        result = wire.output_path(attempt.runner_prefix, attempt.began.generation, "result")
        found.append(("result", wire.Tap(result)))
    return found


def declared(order: Order, root: str, store: Store) -> Iterator[File]:
    return matching(order.spec.outputs, root, store)


def matching(patterns: Sequence[str], root: str, store: Store) -> Iterator[File]:
    seen: set[str] = set()
    for pattern in patterns:
        names = products.matching(root, pattern)
        if not names:
            yield File("output", pattern, note="the job did not make it")
        for name in sorted(set(names) - seen):
            seen.add(name)
            path = os.path.join(root, name)
            shown = _shown(name)
            if len(seen) > MOST_OUTPUTS:
                yield File("output", pattern, note=f"only the first {MOST_OUTPUTS} files are kept")
                return
            if products.leads_outside(root, name):
                yield File("output", shown, note=f"not kept, as it {_OUTSIDE}")
            elif _size(path) > LARGEST:
                yield File("output", shown, _size(path), note=f"over {format_size(LARGEST)}")
            else:
                yield _keep("output", shown, path, 0, store)


def _shown(name: str) -> str:
    """A file's name may be any bytes, and the log stores only Unicode."""
    return os.fsencode(name).decode(errors="replace")


def _directory(attempt: Attempt) -> str:
    assert attempt.task is not None and attempt.began is not None
    return attempt.began.directory or attempt.task.directory


def _keep(
    role: Any, name: str, path: str, offset: int, store: Store, note: str | None = None
) -> File:
    try:
        with open(path, "rb") as file:
            file.seek(offset)
            digest, size = store(file)
    except (OSError, Refused) as error:
        return File(role, name, _size(path), note=f"could not be kept: {error}")
    return File(role, name, size, digest, note)


def _size(path: str) -> int:
    try:
        return os.stat(path).st_size
    except OSError:
        return 0
