"""A job's CloudWatch log as its attempt's output."""

import os
from collections.abc import Iterator

from jobledger.adapters.executors.batch.attempt import Attempt
from jobledger.adapters.executors.batch.output import STREAMS, Output
from jobledger.adapters.executors.local import collection
from jobledger.adapters.executors.sagemaker import command, kinds
from jobledger.adapters.executors.sagemaker.aws import Rejected, Service
from jobledger.domain.job.events import File
from jobledger.engine.messages import Stream

#: While a job runs, no more pages than this hold up the others. Each has up to 1 MB.
_PAGES = 5
#: Of each other instance's log, this many of the last lines are kept.
_TAIL, _MOST_TAILS = 100, 16


class Log(Output):
    """The first instance's log comes whole, so every worker finds the same bytes in it."""

    def __init__(self, service: Service, attempt: Attempt, directory: str) -> None:
        super().__init__(attempt, None, directory)  # type: ignore[arg-type]
        self._service, self._is_plain = service, kinds.is_plain(attempt.order)
        self._group = kinds.of(attempt.order).log_group
        self._prefix = f"{kinds.name(attempt.token, attempt.order)}/"
        self._chief: str | None = None
        self._place: dict[str, str] = {}
        self.is_denied = False
        #: How a plain job's command ended, once the log has said.
        self.code: int | None = None

    def path(self, name: str) -> str:
        return os.path.join(self.directory, name)

    def say(self, remark: str) -> None:
        self._write("stderr", f"jobledger: {remark}\n")

    def read(self, is_over: bool = False) -> bool:
        """True if there was anything new."""
        is_new = False
        try:
            for number, lines in enumerate(self._pages(is_over), 1):
                is_new = is_new or bool(lines)
                self._take(lines)
                if number >= _PAGES and not is_over:
                    break
        except Rejected as rejected:
            self._note(rejected)
        return is_new

    def read_the_others(self) -> None:
        try:
            others = [] if self.is_denied or self._is_plain else self._streams()
            lines = [
                f"[{name.removeprefix(self._prefix)}] {event['message']}\n"
                for name in [each for each in others if each != self._chief][:_MOST_TAILS]
                for event in self._service.call(
                    "GetLogEvents", logGroupName=self._group, logStreamName=name, limit=_TAIL
                )["events"]
            ]
        except Rejected as rejected:
            return self._note(rejected)
        self._write("stderr", "".join(lines))

    def keep(self, store: collection.Store) -> tuple[File, ...]:
        kept = (collection.keep_stream(s, self.path(name), 0, store) for s, name in STREAMS.items())
        return tuple(filter(None, kept))

    def _streams(self) -> list[str]:
        found = self._service.items(
            "DescribeLogStreams", "logStreams",
            logGroupName=self._group, logStreamNamePrefix=self._prefix,
        )  # fmt: skip
        return sorted(each["logStreamName"] for each in found)

    def _pages(self, is_over: bool) -> Iterator[list[str]]:
        if self._chief is None and not self.is_denied:
            # Instances are algo-1, algo-2 and so on, but a Transform's have their ids.
            hosts = [name for name in self._streams() if not name.endswith("/data-log")]
            first = [name for name in hosts if "/algo-" not in name or "/algo-1-" in name]
            self._chief = next(iter(first or (hosts if is_over else ())), None)
        while self._chief and not self.is_denied:
            page = self._service.call(
                "GetLogEvents",
                logGroupName=self._group, logStreamName=self._chief, startFromHead=True,
                **self._place,
            )  # fmt: skip
            before, self._place = self._place, {"nextToken": page["nextForwardToken"]}
            yield [event["message"] for event in page["events"]]
            # An empty page may have more behind it: only the same token again is the end.
            if self._place == before:
                return

    def _take(self, lines: list[str]) -> None:
        texts: dict[Stream, list[str]] = {"stdout": [], "stderr": []}
        for line in lines:
            if not self._is_plain:
                texts["stdout"].append(f"{line}\n")
            elif (code := command.ending(line)) is not None:
                self.code = code
            else:
                stream, text = command.unmarked(line)
                texts[stream].append(text)
        for stream, parts in texts.items():
            self._write(stream, "".join(parts))

    def _note(self, rejected: Rejected) -> None:
        if not rejected.is_absent:
            self.is_denied = True
            self.say(f"cannot read its log in {self._group}: {rejected}")

    def _write(self, stream: Stream, text: str) -> None:
        if text:
            os.makedirs(self.directory, 0o700, exist_ok=True)
            with open(self.path(STREAMS[stream]), "ab") as file:
                file.write(text.encode(errors="replace"))
