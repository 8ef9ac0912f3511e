"""A runner's loop: take a ticket, run its task, and say when it began and ended.

Arguments: the descriptors of the tickets, the inbox and the answers; the prefix of its output
files; and the directories from which functions are imported.
"""

import os
import select
import sys
import time

from msgspec import json

from jobledger.adapters.executors.local import wire
from jobledger.adapters.executors.local.runner import children
from jobledger.adapters.executors.local.runner.command import Commands
from jobledger.adapters.executors.local.runner.function import Functions
from jobledger.adapters.executors.local.runner.streams import Streams
from jobledger.domain.errors import BadInput
from jobledger.domain.job.events import NO_OUTCOME, Cause

_encode = json.Encoder().encode_lines
_decode = json.Decoder(wire.Task).decode


def main() -> None:
    tickets, inbox, answers = map(int, sys.argv[1:4])
    for descriptor in (tickets, inbox, answers):
        os.set_inheritable(descriptor, False)
    children.adopt_orphans()
    streams = Streams(sys.argv[4])
    commands, functions = Commands(streams), Functions(streams, sys.argv[5:])
    del sys.argv[1:]
    readable = select.poll()
    readable.register(tickets, select.POLLIN)

    def say(message: wire.Began | wire.Ended) -> None:
        data = _encode((message,))
        while data:
            data = data[os.write(answers, data) :]

    while True:
        try:
            ticket = os.read(tickets, wire.TICKET.size)
        except BlockingIOError:
            readable.poll()
            functions.check_for_edits()
            continue
        if not ticket:
            return
        offset, length = wire.TICKET.unpack(ticket)
        task = _decode(os.pread(inbox, length, offset))
        kind = commands if task.spec.function is None else functions
        try:
            streams.renew()
            began = kind.prepare(task)
        except (OSError, BadInput) as error:
            say(wire.Ended(time.monotonic_ns(), NO_OUTCOME, Cause.STAGING, _describe(error)))
            streams.restore()
            continue
        say(began)
        ended = kind.run(task)
        say(ended)
        if ended.is_last:
            os._exit(0)


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"cannot start the job: {error.filename}: {error.strerror}"
    return f"cannot start the job: {error}"


if __name__ == "__main__":
    main()
