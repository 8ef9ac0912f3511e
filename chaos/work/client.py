"""A client's process: `client.py DIRECTORY NAME SEED JOBS`. It goes on from where it was killed."""

import sys
import traceback
from pathlib import Path

from chaos.work import pace, scenarios
from chaos.work.journal import Journal
from chaos.work.sender import Sender
from jobledger import Ledger


def main(directory: Path, name: str, seed: int, jobs: int) -> None:
    journal = Journal(directory / f"journals/{name}.jsonl")
    place = journal.last("scenario") or {"scenario": 0, "made": 0}
    number, made = place["scenario"], place["made"]
    with Ledger.open() as ledger:
        sender = Sender(ledger, journal, name)
        while pace.may_go_past(directory, made / jobs) or number < len(scenarios.WEIGHTS):
            try:
                made += scenarios.play(sender, name, seed, number)
            except Exception:
                traceback.print_exc()  # The checker finds it.
                made += 1
            number += 1
            journal.write(scenario=number, made=made)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], *map(int, sys.argv[3:]))
