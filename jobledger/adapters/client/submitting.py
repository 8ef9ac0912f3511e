"""Sending specs to the ledger, with the local files and variables that they name."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import TYPE_CHECKING

from jobledger.adapters.client import context
from jobledger.domain.errors import BadInput, Refused, Unreachable
from jobledger.domain.job.spec import Spec
from jobledger.domain.job.state import Job
from jobledger.engine.messages import CHUNK, LocalFiles, Submission
from jobledger.engine.port import Port

if TYPE_CHECKING:
    from jobledger.adapters.client.jobspec import JobSpec


def submit(
    port: Port,
    specs: Iterable["JobSpec | Spec"],
    key: str | None,
    dry_run: bool,
    with_import_path: bool,
) -> Iterator[list[Job]]:
    """Each chunk of jobs once it is committed. An error says how many were stored before it."""
    source, stored = iter(specs), 0
    packed: dict[tuple[str | None, tuple[str, ...]], LocalFiles] = {}
    while True:
        is_sent = False
        try:
            chunk = [*map(_as_stored, islice(source, CHUNK))]
            if not chunk:
                return
            request = Submission(
                chunk, context.capture(with_import_path), {}, {}, key, stored, dry_run
            )
            for index, spec in enumerate(chunk):
                if spec.inherit_env and not request.environment:
                    request.environment = context.environment()
                if spec.input_sandbox:
                    from jobledger.domain.sanity import is_local_file

                    files = spec.owner, tuple(filter(is_local_file, spec.input_sandbox))
                    if files not in packed:
                        packed[files] = put_files(port, *files, dry_run)
                    request.files[index] = packed[files]
            is_sent = True
            jobs = port.submit(request)
        except BaseException as error:
            in_doubt = (
                is_sent and not dry_run and isinstance(error, Unreachable | KeyboardInterrupt)
            )
            if (stored and not dry_run) or in_doubt:
                error.add_note(_progress(stored, len(chunk) if in_doubt else 0, key))
            raise
        stored += len(chunk)
        yield jobs
        if len(chunk) < CHUNK:
            return


@contextmanager
def starting(noun: str, key: str | None) -> Iterator[None]:
    """Around the start of an experiment or a pipeline: an error says if it may have been made."""
    try:
        yield
    except (Unreachable, KeyboardInterrupt) as error:
        advice = _look_first(f"{noun} list") if key is None else "Repeat it with the same key."
        error.add_note(f"The {noun} may have started. {advice}")
        raise


def _as_stored(spec: "JobSpec | Spec") -> Spec:
    if isinstance(spec, Spec):
        return spec
    if not hasattr(spec, "to_spec"):
        raise BadInput(
            f"a {type(spec).__name__} is not a job: `submit` takes a JobSpec, and `submit_many` "
            "an iterable of them"
        )
    return spec.to_spec()


def put_files(
    port: Port, owner: str | None, paths: tuple[str, ...], dry_run: bool = False
) -> LocalFiles:
    import tempfile

    from jobledger.adapters.client.packing import pack

    if not paths:
        return LocalFiles()
    with tempfile.TemporaryFile() as archive:
        problems = tuple(_storable(problem) for problem in pack(paths, archive, port.policy()))
        if problems or dry_run:
            return LocalFiles(None, problems)
        try:
            return LocalFiles(port.put_sandbox(owner, archive))
        except Refused as refusal:
            return LocalFiles(None, (str(refusal),))


def _storable(problem: str) -> str:
    return os.fsencode(problem).decode(errors="replace")


def _progress(stored: int, in_doubt: int, key: str | None) -> str:
    said = [f"The first {stored:,} jobs were stored."] if stored else []
    if in_doubt:
        said.append(f"The {'next ' if stored else ''}{in_doubt:,} were stored all or not at all.")
    if key is None:
        return " ".join([*said, _look_first("list")])
    return " ".join([*said, "Repeat it with the same key to store only the rest."])


def _look_first(command: str) -> str:
    return f"See `jobledger {command}`; with a key, a repeat is always safe."
