"""A reader at the head of the log: `follower.py DIRECTORY`. What it was shown must stay true."""

import sys
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

from chaos.work.journal import Journal
from jobledger import Ledger, Unreachable

_EPOCH, _MICROSECOND = datetime.fromtimestamp(0, UTC), timedelta(microseconds=1)


def main(directory: Path) -> None:
    journal = Journal(directory / "followed.jsonl")
    position = (journal.last("position") or {"position": 0})["position"]
    with Ledger.open() as ledger:
        while True:
            try:
                for event in ledger.audit(after=position, follow=True):
                    journal.write(
                        position=event.position, after=position, stream=event.stream,
                        type=event.type, recorded=(event.recorded_at - _EPOCH) // _MICROSECOND,
                    )  # fmt: skip
                    position = event.position
            except Unreachable:
                time.sleep(0.1)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
