"""Experiments and trials as they stand, from their tables, or as they stood, from the log."""

from collections import Counter
from collections.abc import Iterable, Sequence

from jobledger.domain.errors import NotFound, NotYet
from jobledger.domain.event import PRESENT, Cut, Recorded
from jobledger.domain.experiment.state import Experiment
from jobledger.domain.job.state import ACTIVE, Job
from jobledger.domain.trial.events import TRIAL_PREFIX, TrialReported, TrialRerun
from jobledger.domain.trial.state import OPEN, Trial
from jobledger.engine.experiments.messages import Curve, Overview, Shown
from jobledger.engine.messages import CHUNK, Reason
from jobledger.engine.past import cuts
from jobledger.projections import experiments, jobs
from jobledger.projections.experiments import EXPERIMENTS, TRIALS
from jobledger.store import log
from jobledger.store.database import Database

_STATES = ("waiting", "running", "succeeded", "stopped", "failed", "cancelled")


def _kept(stream: Iterable[Recorded], cut: Cut) -> list[Recorded]:
    return [event for event in stream if cut.keeps(event)]


def _experiment(database: Database, number: int, cut: Cut) -> Experiment:
    stream = log.read_stream(database, f"{EXPERIMENTS.prefix}{number}")
    if not stream:
        raise experiments.missing(number)
    if not (kept := _kept(stream, cut)):
        raise NotYet(f"experiment {number} did not exist yet at that point")
    return EXPERIMENTS.fold(kept)


def _folded(database: Database, number: int, cut: Cut) -> list[Trial]:
    streams = log.read_streams(database, f"{TRIAL_PREFIX}{number}.")
    found = (TRIALS.fold(kept) for stream in streams if (kept := _kept(stream, cut)))
    return sorted(found, key=lambda trial: trial.number)


def _shown(database: Database, trials: Sequence[Trial], cut: Cut) -> list[Shown]:
    ids = [trial.job for trial in trials if trial.job and trial.state in OPEN]
    found: Iterable[Job] = (
        jobs.load(database, ids)
        if cut == PRESENT
        else (job for job, _ in cuts.fold(database, ids, cut))
    )
    running = {job.id for job in found if job.state in ACTIVE}

    def state(trial: Trial) -> str:
        if trial.state not in OPEN:
            return trial.state
        is_running = trial.job in running if trial.job else trial.state == "active"
        return "running" if is_running else "waiting"

    return [Shown(trial, state(trial)) for trial in trials]


def _ranked(trials: Iterable[Trial]) -> list[Trial]:
    scored = (trial for trial in trials if trial.score is not None)
    return sorted(scored, key=lambda trial: (trial.score, trial.number))


def overviews(database: Database, cut: Cut) -> list[Overview]:
    streams = log.read_streams(database, EXPERIMENTS.prefix)
    found = [EXPERIMENTS.fold(kept) for stream in streams if (kept := _kept(stream, cut))]
    found.sort(key=lambda experiment: experiment.number)
    return [_overview(database, each, cut, is_full=False) for each in found]


def overview(database: Database, number: int, cut: Cut) -> Overview:
    return _overview(database, _experiment(database, number, cut), cut, is_full=True)


def _overview(database: Database, experiment: Experiment, cut: Cut, is_full: bool) -> Overview:
    number = experiment.number
    if cut == PRESENT:
        counts = Counter(experiments.counts(database, number))
        open_trials = experiments.open_trials(database, number)
        best = experiments.best(database, number, 1)
        scores = experiments.scores(database, number) if is_full else []
    else:
        trials = _folded(database, number, cut)
        counts = Counter(str(trial.state) for trial in trials)
        open_trials, best = [trial for trial in trials if trial.state in OPEN], _ranked(trials)[:1]
        scores = [(t.number, t.score) for t in trials if t.score is not None and is_full]
    shown = _shown(database, open_trials, cut)
    counts.update(each.state for each in shown)
    improving: list[tuple[int, float]] = []
    for each in scores:
        if not improving or each[1] < improving[-1][1]:
            improving.append(each)
    return Overview(
        experiment,
        cuts.time_of(database, cut),
        {state: counts[state] for state in _STATES if counts[state]},
        best[0] if best else None,
        [(trial, experiment.plan.score(score)) for trial, score in improving],
        _reasons(database, experiment, shown, cut) if is_full else [],
    )


def _reasons(
    database: Database, experiment: Experiment, shown: Sequence[Shown], cut: Cut
) -> list[Reason]:
    from jobledger.engine.why.story import why

    for each in shown:
        if each.state == "waiting" and each.trial.state == "active" and each.trial.job:
            try:
                reasons = why(database, each.trial.job, cut).reasons
            except NotYet:
                continue  # A job is dated a moment after the proposal of its trial.
            return [Reason(r.code, f"trial {each.trial.number}: {r.message}") for r in reasons]
    if experiment.state != "running" or not experiment.plan.trial:
        return []
    if any(each.trial.state == "active" for each in shown):
        return []
    message = (
        "no trial is active. Workers begin the next ones, if they have the tuner installed and "
        "no limit on the queue is full: start one with `jobledger worker`"
    )
    return [Reason("no-trial", message)]


def trials(database: Database, number: int, after: int, cut: Cut) -> list[Shown]:
    _experiment(database, number, cut)
    if cut == PRESENT:
        return _shown(database, experiments.page(database, number, after, CHUNK), cut)
    names = [f"{TRIAL_PREFIX}{number}.{n}" for n in range(after + 1, after + 1 + CHUNK)]
    streams = log.read_named(database, names)
    page = [TRIALS.fold(kept) for name in names if (kept := _kept(streams.get(name, ()), cut))]
    return _shown(database, page, cut)


def best(database: Database, number: int, count: int, cut: Cut) -> list[Trial]:
    _experiment(database, number, cut)
    count = min(max(count, 0), CHUNK)
    if cut == PRESENT:
        return experiments.best(database, number, count)
    return _ranked(_folded(database, number, cut))[:count]


def _story(database: Database, experiment: int, number: int, cut: Cut) -> list[Recorded]:
    stream = log.read_stream(database, f"{TRIAL_PREFIX}{experiment}.{number}")
    if not stream:
        raise NotFound(f"there is no trial {experiment}.{number}")
    if not (kept := _kept(stream, cut)):
        raise NotYet(f"trial {experiment}.{number} did not exist yet at that point")
    return kept


def trial(database: Database, experiment: int, number: int, cut: Cut) -> Shown:
    found = TRIALS.load(database, [f"{experiment}.{number}"]) if cut == PRESENT else []
    found = found or [TRIALS.fold(_story(database, experiment, number, cut))]
    return _shown(database, found, cut)[0]


def curve(database: Database, experiment: int, number: int, cut: Cut) -> Curve:
    kept = _story(database, experiment, number, cut)
    trial = TRIALS.fold(kept)
    values: list[float | None] = []
    others: dict[str, list[float | None]] = {}
    for event in kept:
        data = event.fact.data
        if isinstance(data, TrialRerun):
            values, others = [], {}
        elif isinstance(data, TrialReported) and event.fact.attempt == trial.attempt:
            for key, column in data.others.items():
                so_far = others.setdefault(key, [])
                so_far += [None] * (len(values) - len(so_far)) + list(column)
            values += data.values
    for column_so_far in others.values():
        column_so_far += [None] * (len(values) - len(column_so_far))
    return Curve(_shown(database, [trial], cut)[0], values, others)
