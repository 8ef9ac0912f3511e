"""What a trial and a metric cost, beside Optuna under workload W6 of `../shared/peers`."""

import statistics
import time
from collections.abc import Iterator

from benchmarks import harness
from benchmarks.measuring import RUNS, Row, median, seconds
from benchmarks.server import fresh_database
from jobledger import Experiment, JobSpec, Ledger

_TRIALS, _WINDOW, _METRICS, _JOBS = 2000, 200, 100_000, 500
#: The parameters that `peer_optuna.py` asks for.
_SPACE = {
    "lr": {"_type": "loguniform", "_value": [1e-5, 1e-1]},
    "dropout": {"_type": "uniform", "_value": [0, 0.5]},
    "layers": {"_type": "randint", "_value": [1, 9]},
    "optimizer": {"_type": "choice", "_value": ["adam", "adamw", "sgd"]},
}
_PRINTS = f"seq -f 'jobledger-step: %.0f' {_METRICS}; echo jobledger-final: 1"


def rows(server: str) -> Iterator[Row]:
    optuna = _optuna(server)
    for work, flushes in (("Ask, 5 reports, tell (W6)", False), ("W6, each report flushed", True)):
        runs = [_w6(server, flushes) for _ in range(RUNS)]
        whole, first, last = map(statistics.median, zip(*runs, strict=True))
        if not optuna:
            yield Row(work, f"{whole:,.0f} trials/s")
        for peer, theirs in optuna.items():
            ratio, is_target = whole / theirs, peer == "optuna-rdb"
            yield Row(
                *((work, f"{whole:,.0f} trials/s") if is_target else ("", "")),
                f"{peer} {theirs:,.0f}/s", f"{ratio:.1f}", "10" * is_target,
                ratio >= 10 if is_target else None,
            )  # fmt: skip
        yield Row(
            f"Its last {_WINDOW} of {_TRIALS:,} trials", f"{last:,.0f}/s",
            f"the first {_WINDOW} {first:,.0f}/s", f"{last / first:.2f}", "the same",
            last / first > 0.85,
        )  # fmt: skip
    for source, measure in (("Python", _reported), ("a job's stdout", _printed)):
        rate = median(lambda measure=measure: measure(server))
        yield Row(f"Metrics from {source}", f"{rate:,.0f}/s", target="20,000", met=rate >= 20_000)
    commands = JobSpec(command="echo jobledger-final: $PARAM_lr")
    for kind, job in (
        ("function", JobSpec(function="benchmarks.objective:loss")),
        ("shell", commands),
    ):
        for concurrency in (1, 16):
            rate = median(lambda job=job, at_once=concurrency: _as_jobs(server, job, at_once))
            yield Row(f"Trials as {kind} jobs, concurrency {concurrency}", f"{rate:,.0f}/s")


def _optuna(server: str) -> dict[str, float]:
    if not harness.is_there():
        return {}
    found = harness.run(server, "W6", "optuna-rdb", "optuna-journal")
    return {peer: line["trials_per_s"] for peer, line in found.items()}


def _w6(server: str, flushes: bool) -> tuple[float, float, float]:
    """Trials a second: of all, the first and the last.

    Reports this close together go with the `tell`. Optuna commits each, as `flushes` does.
    """
    with fresh_database(server), Ledger.open() as ledger:
        experiment = ledger.start_experiment(search_space=_SPACE, seed=0)
        stamps = [time.monotonic()]
        for _ in range(_TRIALS):
            trial = experiment.ask()
            rate = trial.parameters["lr"]
            for step in range(5):
                trial.report(rate / (step + 1))
                if flushes:
                    trial.flush()
            experiment.tell(trial, rate)
            stamps.append(time.monotonic())
        _expect(experiment, _TRIALS, steps=5)
    return (
        _TRIALS / (stamps[-1] - stamps[0]),
        _WINDOW / (stamps[_WINDOW] - stamps[0]),
        _WINDOW / (stamps[-1] - stamps[-1 - _WINDOW]),
    )


def _reported(server: str) -> float:
    with fresh_database(server), Ledger.open() as ledger:
        experiment = ledger.start_experiment(search_space=_SPACE)

        def run() -> None:
            trial = experiment.ask()
            for step in range(_METRICS):
                trial.report(1 / (step + 1))
            experiment.tell(trial, 0)

        taken = seconds(run)
        _expect(experiment, 1, _METRICS)
        return _METRICS / taken


def _printed(server: str) -> float:
    """The worker's start and the job's count too."""
    with fresh_database(server), Ledger.open() as ledger:
        job = JobSpec(command=_PRINTS)
        experiment = ledger.start_experiment(search_space=_SPACE, trial=job, max_trials=1)
        taken = seconds(experiment.work)
        _expect(experiment, 1, _METRICS)
        return _METRICS / taken


def _as_jobs(server: str, job: JobSpec, concurrency: int) -> float:
    with fresh_database(server), Ledger.open() as ledger:
        experiment = ledger.start_experiment(
            search_space=_SPACE, trial=job, max_trials=_JOBS, concurrency=concurrency
        )
        taken = seconds(experiment.work)
        _expect(experiment, _JOBS, steps=0)
        return _JOBS / taken


def _expect(experiment: Experiment, count: int, steps: int) -> None:
    if [trial.steps for trial in experiment.trials("succeeded")] != [steps] * count:
        raise RuntimeError("not every trial and metric was recorded")
