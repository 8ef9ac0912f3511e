"""Finding a trial's metrics in bytes that come in pieces of any size."""

import json
import re
from contextlib import suppress
from math import nan

from jobledger import trial
from jobledger.adapters.trials import nni
from jobledger.domain.trial.events import Metrics
from jobledger.domain.trial.metrics import DEFAULT, metrics_of

#: NNI writes no longer metric.
LONGEST = 1 << 20

_STEP, _FINAL, _PRINTED = trial.STEP.encode(), trial.FINAL.encode(), b"nnisdk_meb'"
_MARKERS = (_STEP, _FINAL, _PRINTED)
_FRAME = re.compile(rb"ME([0-9]{6})(?=\{)")
#: `set -x` and `make` show the command that prints a metric, before it runs.
_COMMANDS = tuple(
    word + quote for word in (b"echo ", b"printf ") for quote in (b"", b"'", b'"', b"\\'")
)
_COLOUR = re.compile(rb"\x1b\[[0-9;]*[mK]")
#: What C, Go and R print where JSON has no number. Strings are matched so as to be passed over.
_NOT_FINITE = re.compile(rb'("(?:[^"\\]|\\.)*"?)|[-+]?\b(?:nan|inf|infinity|na)\b', re.IGNORECASE)
_NO_NUMBER = "it is not a number or a JSON object of numbers"


class Parser:
    """A metric is a whole line. Anything may come before it there, such as a progress bar."""

    def __init__(self, has_frames: bool = False) -> None:
        self._has_frames = has_frames
        self._pending = b""
        self.steps: list[Metrics] = []
        self.final: Metrics | None = None
        #: How many lines were meant as metrics and could not be read, and why the first could not.
        self.faults, self.first_fault = 0, ""

    def feed(self, data: bytes) -> None:
        whole, _, rest = (self._pending + data).rpartition(b"\n")
        if self._has_frames or _first_marker(whole) >= 0:
            for line in whole.split(b"\n"):
                self._line(line)
        self._pending = self._worth_keeping(rest)

    def end(self) -> None:
        """What has no end may have been cut short, as 0.9 from 0.95."""
        if _first_marker(self._pending) >= 0 or (self._has_frames and self._pending.strip()):
            self._fault(self._pending, "it has no newline, so it may have been cut short")
        self._pending = b""

    def _worth_keeping(self, rest: bytes) -> bytes:
        #: Enough for part of a marker, and the command before it.
        margin = 32
        if not self._has_frames:
            at = _first_marker(rest)
            rest = rest[-margin:] if at < 0 else rest[max(at - margin, 0) :]
        if len(rest) <= LONGEST:
            return rest
        self._fault(rest, "it is longer than 1 MiB")
        return rest[-margin:]

    def _line(self, line: bytes) -> None:
        if self._has_frames and not line.startswith((_STEP, _FINAL)) and self._frame(line):
            return
        lowered = line.lower()
        found = [(at, marker) for marker in _MARKERS if (at := lowered.rfind(marker)) >= 0]
        if not found:
            if self._has_frames and line.strip():
                self._fault(line, "it is not a whole frame")
            return
        at, marker = max(found)
        if at and lowered.endswith(_COMMANDS, 0, at):
            return
        if at and _first_marker(line[:at]) >= 0:
            self._fault(line[:at], "another began before its end")
        text = line[at + len(marker) :]
        if marker is _PRINTED:
            self._message(text.rpartition(b"'")[0], line[at:])
        elif (metrics := _metrics(text)) is not None:
            self._take(marker is _FINAL, metrics)
        else:
            self._fault(line[at:], _NO_NUMBER)

    def _frame(self, line: bytes) -> bool:
        """A process that is killed in mid-frame leaves a piece before the next one's."""
        for header in _FRAME.finditer(line):
            size = len(line) + 1 - header.end()
            if int(header[1]) in (size, size - line.endswith(b"\r")):
                if header.start():
                    self._fault(line[: header.start()], "it is not a whole frame")
                self._message(line[header.end() :], line)
                return True
        return False

    def _message(self, message: bytes, line: bytes) -> None:
        try:
            found = nni.read(message)
        except (ValueError, RecursionError):
            return self._fault(line, "it is not one of NNI's messages")
        if found is not None:
            is_final, value = found
            metrics = _of(value)
            counted = value.get(DEFAULT) if isinstance(value, dict) else None
            if metrics is None or (counted is not None and DEFAULT not in metrics):
                is_pickle = b"__nni_obj__" in message
                why = "it is a pickled object, which is never loaded: report float(value)"
                self._fault(json.dumps(value).encode(), why if is_pickle else _NO_NUMBER)
            # It was a step all the same, and later ones keep their numbers.
            self._take(is_final, metrics or {DEFAULT: None})

    def _take(self, is_final: bool, metrics: Metrics) -> None:
        if is_final:
            self.final = metrics
        else:
            self.steps.append(metrics)

    def _fault(self, text: bytes, why: str) -> None:
        if not self.faults:
            self.first_fault = f"{text[:100].decode(errors='replace').strip()!r}: {why}"
        self.faults += 1


def _first_marker(data: bytes) -> int:
    lowered = data.lower()
    return min((at for marker in _MARKERS if (at := lowered.find(marker)) >= 0), default=-1)


def _metrics(text: bytes) -> Metrics | None:
    text = (_COLOUR.sub(b"", text) if b"\x1b" in text else text).strip()
    if not text.startswith(b"{"):
        with suppress(ValueError):
            return metrics_of(nan if text.lower() in (b"null", b"na") else float(text))
        return None
    try:
        try:
            return _of(json.loads(text))
        except ValueError:
            return _of(json.loads(_NOT_FINITE.sub(lambda found: found[1] or b"null", text)))
    except (ValueError, RecursionError):
        return None


def _of(value: object) -> Metrics | None:
    """Null is how JavaScript and Go write NaN. None if there is no number at all."""
    if isinstance(value, dict):
        value = {key: nan if each is None else each for key, each in value.items()}
    return metrics_of(value) or None
