"""Passing on running attempts' output, and keeping what ended ones left."""

import logging
import re
import shutil
import time
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import cached_property, partial

from msgspec import DecodeError, json
from msgspec.structs import replace

from jobledger.adapters.executors.batch import parcel, verdicts
from jobledger.adapters.executors.batch.attempt import Attempt, Phase
from jobledger.adapters.executors.batch.cluster import Cluster
from jobledger.adapters.executors.batch.mirror import Mirror
from jobledger.adapters.executors.batch.output import STREAMS, Output
from jobledger.adapters.executors.batch.shell import Outage
from jobledger.adapters.executors.contract import Observations
from jobledger.adapters.executors.local import collection, wire
from jobledger.adapters.executors.local.endings import FILE_ERRORS, with_files
from jobledger.adapters.executors.local.runner.command import ending
from jobledger.adapters.histories.report import Ending
from jobledger.adapters.trials import nni
from jobledger.domain import sanity
from jobledger.domain.job.events import Cause, File, Outcome
from jobledger.domain.job.reports import End
from jobledger.engine.port import Port

#: Running attempts take turns, so that a look at their output costs the same however many run.
_MOST_FOLLOWED = 250
_MOST_AT_ONCE = 50
_TIMES, _UNPREPARED = "times", "unprepared"
_LAST_FILES = (parcel.RECORD, parcel.ANSWER, parcel.RESULT, _TIMES, _UNPREPARED)

logger = logging.getLogger("jobledger.worker")


class Collecting:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._outputs: dict[Attempt, Output] = {}
        self._turn = 0
        self._not_before = 0.0

    @cached_property
    def _mirror(self) -> Mirror:
        return Mirror(self._cluster.spool, self._cluster.workplace.directory)

    def follow(self) -> None:
        running = [each for each in self._cluster.among(Phase.SENT) if each.marks.began_at]
        self._turn = self._turn if self._turn < len(running) else 0
        outputs = list(map(self._output, running[self._turn : self._turn + _MOST_FOLLOWED]))
        self._turn += _MOST_FOLLOWED
        self._mirror.fetch((file for each in outputs for file in each.files()), is_final=False)
        news = Observations()
        for output in outputs:
            output.follow(news)
        self._cluster.tell(news)

    def collect(self) -> None:
        """Attempts with only their streams to keep share their calls to the login node."""
        if time.monotonic() < self._not_before:
            return
        plain = []
        for attempt in self._cluster.among(Phase.ENDED):
            spec = attempt.order.spec
            if spec.outputs or spec.output_data:
                self._start([attempt])
            else:
                plain.append(attempt)
        for start in range(0, len(plain), _MOST_AT_ONCE):
            self._start(plain[start : start + _MOST_AT_ONCE])

    def _output(self, attempt: Attempt) -> Output:
        if attempt not in self._outputs:
            directory = self._cluster.spool.directory(attempt.token)
            output = self._outputs[attempt] = Output(attempt, self._mirror, directory)
            if not output.is_in_step:
                self._cluster.transfers.start(output.catch_up, Future.result)
        return self._outputs[attempt]

    def _start(self, attempts: list[Attempt]) -> None:
        outputs = [self._output(each) for each in attempts]
        for attempt in attempts:
            attempt.phase = Phase.COLLECTING
        self._cluster.transfers.start(
            partial(self._conclude_all, attempts, outputs),
            partial(self._deliver, attempts),
            uses_storage=bool(attempts[0].order.spec.output_data),
        )

    def _deliver(self, attempts: list[Attempt], future: Future[list[End]]) -> None:
        cluster, news = self._cluster, Observations()
        try:
            news.reports += future.result()
        except (Outage, OSError) as error:
            logger.warning("cannot fetch what jobs left: %s; trying again", error)
            self._not_before = time.monotonic() + cluster.settings.poll
            for attempt in attempts:
                attempt.phase = Phase.ENDED
            return
        for attempt in attempts:
            output = self._outputs.pop(attempt)
            news.measurements += output.measurements()
            news.streamed += [attempt.id] if output.streamed else []
            shutil.rmtree(self._mirror.copies(attempt.token), ignore_errors=True)
            if attempt.seen and isinstance(attempt.seen.state, Ending):
                cluster.settled.add(attempt.token)
        cluster.tell(news, attempts)

    def _conclude_all(
        self, attempts: list[Attempt], outputs: list[Output], port: Port
    ) -> list[End]:
        # The scheduler may still hold a job that it did not list, and would run it after its end.
        if unbegun := [a.token for a in attempts if a.started_at is None and not a.is_stop_sent]:
            self._cluster.spool.revoke(unbegun)
        files = [file for output in outputs for file in output.files(*_LAST_FILES)]
        files += [(each.token, log) for each in attempts for log in self._logs(each)]
        self._mirror.fetch(files, is_final=True)
        return [self._conclude(port, *each) for each in zip(attempts, outputs, strict=True)]

    def _logs(self, attempt: Attempt) -> list[str]:
        return self._cluster.spool.logs(attempt.marks)

    def _conclude(self, port: Port, attempt: Attempt, output: Output) -> End:
        report = self._report(attempt, output)
        if attempt.started_at is None:
            return report
        output.catch_up(port)
        output.finish()
        kept = (
            collection.keep_stream(role, output.path(name), 0, port.put_file)
            for role, name in (*STREAMS.items(), ("result", parcel.RESULT))
        )
        report = with_files(report, tuple(filter(None, kept)))
        try:
            record = json.decode(_read(output.path(parcel.RECORD)), type=parcel.Record)
        except DecodeError:
            message = f"its spool directory {output.directory} was removed"
            return report if report.cause else replace(report, cause=Cause.STAGING, message=message)
        report = with_files(
            report, (*record.inputs, *self._products(port, attempt, record, output))
        )
        if report.cause is None and (entries := sanity.lfns(attempt.order.spec.output_data)):
            names = [e.rstrip("/").rpartition("/")[2] if e[0] == "/" else e for e in entries]
            root = self._mirror.fetch_matching(attempt.token, record.directory, names, whole=True)
            is_wanted = self._cluster.transfers.is_open
            try:
                stored = collection.store_data(attempt.order, attempt.site, root, is_wanted)
            except FILE_ERRORS as error:
                message = f"cannot store its output: {error}"
                return replace(report, cause=Cause.STAGING, message=message)
            return with_files(report, stored)
        return report

    def _products(
        self, port: Port, attempt: Attempt, record: parcel.Record, output: Output
    ) -> list[File]:
        def fetch(root: str, patterns: Sequence[str]) -> str:
            return self._mirror.fetch_matching(attempt.token, root, patterns, whole=False)

        order, files = attempt.order, list[File]()
        if patterns := order.spec.outputs:
            files += collection.matching(patterns, fetch(record.directory, patterns), port.put_file)
        if order.trial is not None and order.spec.function is None:
            root = fetch(f"{output.directory}/{parcel.TRIAL}", [nni.OUTPUT])
            if nni.left_files(root):
                files += collection.matching([nni.OUTPUT], root, port.put_file)
        return files

    def _report(self, attempt: Attempt, output: Output) -> End:
        cluster, exit, seen = self._cluster, attempt.marks.exit, attempt.seen
        logs = (self._mirror.path(attempt.token, log) for log in self._logs(attempt))
        log = b"".join(map(_read, logs)).decode(errors="replace")
        unprepared = _read(output.path(_UNPREPARED)).decode(errors="replace").strip()
        unprepared = re.sub(r"(?m)^\S*: line \d+: (cd: )?", "", unprepared)
        found = verdicts.verdict(attempt, cluster.scheduler.last_words(log), log, unprepared)
        message = found.message or None

        cpu_seconds = (seen and seen.cpu_seconds) or _cpu_seconds(_read(output.path(_TIMES)))
        peak = seen.peak_memory if seen else None
        outcome = Outcome(found.exit_code, found.signal, cpu_seconds, peak)
        if exit and not exit.was_unprepared:
            outcome = ending(exit.code, cpu_seconds, peak)[0]
        with suppress(DecodeError):
            answer = json.decode(_read(output.path(parcel.ANSWER)), type=wire.Ended)
            outcome = answer.outcome
            message = answer.message if found.cause is Cause.EXIT_CODE else message

        at, started_at = cluster.workplace.ledger_time(time.monotonic_ns()), attempt.started_at
        if exit:
            at = max(min(cluster.ledger_time(exit.at), at), started_at or 0)
        elif started_at is None and seen and seen.has_started and attempt.order.needs.never_twice:
            started_at = at
        is_cancelled = found.kind == "cancelled"
        cause = None if found.kind == "succeeded" else found.cause
        return End(*attempt.id, at, started_at, outcome, cause, message, is_cancelled)


def _cpu_seconds(times: bytes) -> float | None:
    """The second line of what bash's `times` prints is of its children."""
    spans = re.findall(rb"(\d+)m(\d+)[.,](\d{3})s", times)[2:]
    return sum(int(m) * 60_000 + int(s + ms) for m, s, ms in spans) / 1000 if spans else None


def _read(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read(16 << 20)
    except OSError:
        return b""
