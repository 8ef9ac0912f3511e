"""Runs, steps and models as they stand, from their tables, or as they stood, from the log."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import get_args

from msgspec.structs import replace

from jobledger.domain.errors import NotYet
from jobledger.domain.event import PRESENT, Cut, Recorded
from jobledger.domain.job.filter import JobFilter
from jobledger.domain.job.spec import NO_KWARGS
from jobledger.domain.job.state import HELD
from jobledger.domain.pipeline.events import STEP_PREFIX, StepPlanned, StepReset, StepResolved
from jobledger.domain.pipeline.state import Model, Run, Stage, StepState
from jobledger.engine.messages import CHUNK, Reason
from jobledger.engine.past import cuts
from jobledger.engine.pipelines import registry
from jobledger.engine.pipelines.messages import Lineage, Node, Source, Status
from jobledger.projections import listing, pipelines
from jobledger.projections.documents import S, Table
from jobledger.projections.pipelines import MODELS, RUNS, STEPS
from jobledger.store import log
from jobledger.store.database import Database


def _folded(table: Table[S], streams: Iterable[list[Recorded]], cut: Cut) -> Iterator[S]:
    return (table.fold(kept) for each in streams if (kept := list(filter(cut.keeps, each))))


def run(database: Database, number: int, cut: Cut) -> Run:
    if not (stream := log.read_stream(database, f"{RUNS.prefix}{number}")):
        raise pipelines.missing(number)
    for found in _folded(RUNS, [stream], cut):
        return found
    raise NotYet(f"pipeline {number} did not exist yet at that point")


def statuses(database: Database, cut: Cut) -> list[Status]:
    found = _folded(RUNS, log.read_streams(database, RUNS.prefix), cut)
    return [status(database, each, cut, False) for each in sorted(found, key=lambda r: r.number)]


def status(database: Database, it: Run, cut: Cut, with_reasons: bool) -> Status:
    if cut == PRESENT:
        counts = Counter(pipelines.counts(database, it.number))
        running = pipelines.in_turn(database, it.number, "running", 1)
    else:
        found = list(_folded(STEPS, log.read_streams(database, f"{STEP_PREFIX}{it.number}."), cut))
        counts = Counter(str(stage.state) for stage in found)
        running = [stage for stage in found if stage.turn == "running"][:1]
    reasons = [r for stage in running if with_reasons for r in _reasons(database, stage, cut)]
    ordered = {state: counts[state] for state in get_args(StepState) if counts[state]}
    return Status(it, cuts.time_of(database, cut), ordered, reasons)


def _reasons(database: Database, stage: Stage, cut: Cut) -> list[Reason]:
    from jobledger.engine.why.story import why

    try:
        said = why(database, str(stage.job), cut)
    except NotYet:
        return []  # A job is dated a moment after the start of its step.
    reasons = [] if said.state == "running" else said.reasons
    return [Reason(each.code, f"step {stage.name}: {each.message}") for each in reasons]


def _node(stream: list[Recorded]) -> Node:
    plan = stream[0].fact.data
    assert isinstance(plan, StepPlanned)
    return Node(STEPS.fold(stream), plan.needs)


def _streams(
    database: Database, pipeline: int, numbers: Iterable[int], cut: Cut
) -> list[list[Recorded]]:
    names = [f"{STEP_PREFIX}{pipeline}.{number}" for number in numbers]
    read = log.read_named(database, names)
    return [kept for name in names if (kept := list(filter(cut.keeps, read.get(name, ()))))]


def steps(database: Database, pipeline: int, after: int, cut: Cut) -> list[Node]:
    count, after = run(database, pipeline, cut).created.steps, max(after, -1)
    if cut != PRESENT:
        numbers = range(after + 1, min(after + 1 + CHUNK, count))
        return _with_holds(
            database, list(map(_node, _streams(database, pipeline, numbers, cut))), cut
        )
    page = pipelines.page(database, pipeline, min(after, count), CHUNK)
    plans = pipelines.plans(database, [stage.id for stage in page])
    return _with_holds(database, [Node(stage, plans[stage.id].needs) for stage in page], cut)


def _with_holds(database: Database, nodes: list[Node], cut: Cut) -> list[Node]:
    """A step runs for as long as its job has not ended, so its state does not tell of a hold."""
    ids = [it.stage.job for it in nodes if it.stage.state == "running" and it.stage.job]
    if ids and cut == PRESENT:
        wanted = JobFilter(state=(HELD,), numbers=tuple(map(int, ids)))
        jobs = listing.page(database, wanted, None, len(ids))
    else:
        jobs = [job for job, _ in cuts.fold(database, ids, cut)]
    held = {
        job.id: f"its job is held: `jobledger release {job.id}` lets it go"
        for job in jobs
        if job.state is HELD
    }
    return [
        Node(replace(it.stage, reason=held[it.stage.job]), it.needs) if it.stage.job in held else it
        for it in nodes
    ]


def models(database: Database, cut: Cut) -> list[Model]:
    found = _folded(MODELS, log.read_streams(database, MODELS.prefix), cut)
    return sorted(found, key=lambda model: (model.family, model.edition))


def lineage(database: Database, group: str, version: int, cut: Cut) -> Lineage:
    stream = log.read_stream(database, registry.find(database, group, version).stream)
    model = next(_folded(MODELS, [stream], cut), None)
    if model is None:
        raise NotYet(f"version {version} of {group} did not exist yet at that point")
    pipeline, last = map(int, model.step.split("."))
    # A later retry may have reset these steps.
    then = Cut(known_at=stream[0].recorded_at)
    sources: dict[int, Source] = {}
    wanted = {last}
    while wanted:
        found = list(map(_source, _streams(database, pipeline, wanted, then)))
        sources |= {each.node.stage.number: each for each in found}
        wanted = {need for each in found for need in each.node.needs} - sources.keys()
    ordered = sorted(
        sources.values(), key=lambda each: (each.node.stage.ended_at or 0, each.node.stage.number)
    )
    return Lineage(model, run(database, pipeline, cut), ordered)


def _source(stream: list[Recorded]) -> Source:
    values = NO_KWARGS
    for event in stream:
        if isinstance(event.fact.data, StepResolved | StepReset):
            values = getattr(event.fact.data, "values", NO_KWARGS)
    return Source(_node(stream), values)
