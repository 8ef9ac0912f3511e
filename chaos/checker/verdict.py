"""Each file in `rules` is a query that finds one kind of violation, and says what each one is."""

from collections.abc import Iterator
from pathlib import Path

from chaos.checker.evidence import Connection

RULES = {path.stem: path for path in sorted(Path(__file__).with_name("rules").glob("*.sql"))}
_SHOWN = 5


def violations(loaded: Connection) -> dict[str, list[str]]:
    found = {
        kind: [said for (said,) in loaded.execute(path.read_bytes())]
        for kind, path in RULES.items()
    }
    return {kind: each for kind, each in found.items() if each}


def lines(found: dict[str, list[str]]) -> Iterator[str]:
    for kind, each in found.items():
        yield f"VIOLATION {kind}: {len(each):,}"
        yield from (f"    {said}" for said in each[:_SHOWN])
    if not found:
        yield f"No violation of any of the {len(RULES)} kinds."
