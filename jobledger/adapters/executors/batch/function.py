"""Run a job that is a function, on a node. Arguments: its spool directory, and import paths."""

import os
import sys

from msgspec import json

from jobledger.adapters.executors.local import wire
from jobledger.adapters.executors.local.runner.function import Functions
from jobledger.adapters.executors.local.runner.streams import Streams


def main() -> None:
    directory, *import_paths = sys.argv[1:]
    del sys.argv[1:]
    with open(f"{directory}/task", "rb") as file:
        task = json.decode(file.read(), type=wire.Task)
    functions = Functions(Streams(f"{directory}/job"), import_paths)
    functions.prepare(task)
    ended = functions.run(task)
    with open(f"{directory}/answer", "wb") as answer:
        answer.write(json.encode(ended))
    os._exit(ended.outcome.exit_code or 0)


if __name__ == "__main__":
    main()
