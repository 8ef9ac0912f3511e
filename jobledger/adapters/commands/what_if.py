"""How `replay --what-if` shows its answer."""

from collections.abc import Iterator
from typing import Any

from msgspec import structs

from jobledger.adapters.client.supposing import StartInfo
from jobledger.adapters.commands import data, terminal
from jobledger.domain.quantities import format_duration, format_size
from jobledger.domain.simulation.assumptions import some_jobs
from jobledger.domain.simulation.comparison import Comparison, Figures, SiteUse, Waits

_SIDES = ("recorded", "unchanged", "changed")
_MOST_OWNERS, _MOST_REASONS = 20, 10
_RUN = ("job", "attempt", "owner", "cpus", "seconds")
_START = StartInfo.__struct_fields__


def show(found: Comparison[StartInfo], as_json: bool) -> None:
    if as_json:
        return data.print_json({k: v for k, v in structs.asdict(found).items() if k != "runs"})
    sides = [found.recorded, found.unchanged, found.changed]
    if found.recorded.waits is None:
        terminal.warn("No job that has run matches.")
    else:
        terminal.table(("", *_SIDES), _totals(sides))
        print()
        _owners(sides)
        print()
        _sites(sides)
    for side, figures in zip(_SIDES, sides, strict=True):
        if figures.stranded:
            count = len({id for each in figures.stranded for id in each.jobs})
            print(f"\nIn the {side} run, {terminal.plural(count, 'job')} can never start:")
            largest = sorted(figures.stranded, key=lambda each: -len(each.jobs))
            for each in largest[:_MOST_REASONS]:
                print(terminal.printable(f"- {some_jobs(each.jobs)}: {each.reason}"))
            if len(largest) > _MOST_REASONS:
                print(
                    f"- and others, for {len(largest) - _MOST_REASONS:,} more reasons: see --json"
                )
    print("\nAssumptions:")
    for line in found.assumptions:
        print(terminal.printable(f"- {line}"))


def list_runs(found: Comparison[StartInfo], as_json: bool, as_csv: bool) -> None:
    rows: list[dict[str, Any]] = [
        {name: getattr(run, name) for name in _RUN}
        | {f"{s}_{name}": getattr(getattr(run, s), name, None) for s in _SIDES for name in _START}
        for run in found.runs
    ]
    columns = [*_RUN, *(f"{side}_{name}" for side in _SIDES for name in _START)]
    for line in found.assumptions:
        terminal.warn(f"note: {line}")
    if not data.print_rows(rows, columns, as_json, as_csv):
        terminal.table(
            ("job", "attempt", "owner", "cpus", "ran", "arrived", "waited", *_SIDES[1:], "at"),
            [
                (
                    *(row[name] for name in _RUN[:-1]),
                    format_duration(row["seconds"]),
                    row["recorded_arrived_at"],
                    *(_duration(row[f"{side}_wait"]) or "never" for side in _SIDES),
                    row["changed_site"],
                )
                for row in rows
            ],
        )


def _totals(sides: list[Figures]) -> Iterator[tuple[str | None, ...]]:
    yield "attempts run", *(f"{side.waits.runs if side.waits else 0:,}" for side in sides)
    for name in Waits.__struct_fields__[1:]:
        yield f"{name} wait", *(_duration(getattr(side.waits, name, None)) for side in sides)
    yield "utilisation", *(_percent(side.utilisation) for side in sides)
    yield "makespan", *(_duration(side.makespan) for side in sides)


def _owners(sides: list[Figures]) -> None:
    waits = [{each.owner: each.waits for each in side.owners} for side in sides]
    owners = list(waits[0])
    print("Waits by owner, as mean / median / p95:")
    terminal.table(
        ("owner", "attempts", *_SIDES),
        [
            (owner, f"{waits[0][owner].runs:,}", *(_spread(side.get(owner)) for side in waits))
            for owner in owners[:_MOST_OWNERS]
        ],
    )
    if len(owners) > _MOST_OWNERS:
        print(f"… and {len(owners) - _MOST_OWNERS:,} more with fewer attempts: see --json")


def _spread(waits: Waits | None) -> str | None:
    if waits is None:
        return None
    return " / ".join(map(format_duration, (waits.mean, waits.median, waits.p95)))


def _sites(sides: list[Figures]) -> None:
    rows = [
        (
            name,
            side,
            f"{use.runs:,}",
            _percent(use.utilisation),
            _duration(use.makespan),
            _size(use),
        )
        for name in sorted({name for figures in sides for name in figures.sites})
        if any(name in figures.sites and figures.sites[name].runs for figures in sides)
        or sides[1].sites.get(name) != sides[2].sites.get(name)
        for side, figures in zip(_SIDES, sides, strict=True)
        if (use := figures.sites.get(name))
    ]
    terminal.table(("site", "run", "attempts", "utilisation", "makespan", "capacity"), rows)


def _size(use: SiteUse) -> str:
    size = use.size
    amounts = {"cpus": terminal.plural(size.cpus, "CPU")}
    if size.memory is not None:
        amounts["memory"] = format_size(size.memory)
    if size.gpus:
        amounts["gpus"] = terminal.plural(size.gpus, "GPU")
    return ", ".join(f"{text} ({size.basis[name]})" for name, text in amounts.items())


def _duration(seconds: float | None) -> str | None:
    return None if seconds is None else format_duration(seconds)


def _percent(share: float | None) -> str | None:
    return None if share is None else f"{share:.1%}"
