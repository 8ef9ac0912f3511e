"""Turning the end of an attempt into its report, once its files are safe."""

import tarfile
from collections.abc import Callable
from concurrent.futures import Future

from msgspec.structs import replace

from jobledger.adapters.executors.local import collection, wire
from jobledger.adapters.executors.local.attempt import Attempt
from jobledger.adapters.executors.local.transfers import Transfers
from jobledger.domain.errors import Refused
from jobledger.domain.job.events import Cause, File
from jobledger.domain.job.reports import End
from jobledger.engine.port import Port

#: What moving files can fail with, through no fault in the worker.
FILE_ERRORS = (OSError, Refused, tarfile.TarError)
_STREAMS = ("stdout", "stderr")


def conclude(
    attempt: Attempt,
    ended: wire.Ended,
    ledger_time: Callable[[int], int],
    transfers: Transfers,
    deliver: Callable[[Attempt, End, list[bytes]], None],
) -> None:
    """`deliver` gets the report and the contents of its small files, now or from `transfers`."""
    began, outcome, spec = attempt.began, ended.outcome, attempt.order.spec
    cause, message = ended.cause, ended.message
    # A job that was told to stop did not finish its work, whatever status it then chose.
    if attempt.verdict is not None and attempt.told_at is not None and ended.at >= attempt.told_at:
        cause, message = attempt.verdict
    if attempt.peak_memory > (outcome.peak_memory or 0):
        outcome = replace(outcome, peak_memory=attempt.peak_memory)
    started_at = ledger_time(began.at) if began else None
    if attempt.inputs:
        outcome = replace(outcome, files=attempt.inputs + outcome.files)
    report = End(*attempt.id, ledger_time(ended.at), started_at, outcome, cause, message)

    attempt.owns_runner_files = ended.has_output
    if ended.copied and began is not None:
        stdout = None if 1 in ended.copied else began.stdout
        stderr = None if 2 in ended.copied else began.stderr
        began = attempt.began = replace(began, stdout=stdout, stderr=stderr)
    has_own_streams = began is not None and (began.stdout or began.stderr)
    has_directory = attempt.scratch or attempt.trial
    if not (
        ended.has_output or has_own_streams or has_directory or spec.outputs or spec.output_data
    ):
        deliver(attempt, report, [])
    elif collection.is_quick(attempt):
        contents: list[bytes] = []
        report = with_files(report, collection.collect(attempt, collection.into(contents)))
        collection.clean_up(attempt, ended.has_output)
        deliver(attempt, report, contents)
    else:

        def then(future: Future[End]) -> None:
            deliver(attempt, future.result(), [])

        def upload(port: Port) -> End:
            return _upload(port, attempt, report, ended.has_output, transfers.is_open)

        transfers.start(upload, then, uses_storage=bool(spec.output_data))


def _upload(
    port: Port, attempt: Attempt, report: End, has_output: bool, is_wanted: Callable[[], bool]
) -> End:
    report = with_files(report, collection.collect(attempt, port.put_file))
    if report.cause is None and attempt.order.spec.output_data:
        try:
            report = with_files(report, collection.publish(attempt, is_wanted))
        except FILE_ERRORS as error:
            report = replace(
                report, cause=Cause.STAGING, message=f"cannot store its output: {error}"
            )
    collection.clean_up(attempt, has_output)
    return report


def with_files(report: End, files: tuple[File, ...]) -> End:
    """A runner's note that a stream is not whole goes on what was kept of that stream."""
    earlier = report.outcome.files
    if lost := {
        file.role: file.note for file in earlier if file.role in _STREAMS and not file.size
    }:
        files = tuple(replace(file, note=lost.get(file.role, file.note)) for file in files)
        kept = lost.keys() & {file.role for file in files}
        earlier = tuple(file for file in earlier if file.role not in kept)
    return replace(report, outcome=replace(report.outcome, files=earlier + files))
