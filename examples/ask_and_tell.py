"""Tune gradient descent on Rosenbrock's valley in this process, with no worker and no jobs.

If it is killed, `python ask_and_tell.py ID` goes on with that experiment.
"""

import sys

from jobledger import AskedTrial, Ledger

SPACE = {
    "rate": {"_type": "loguniform", "_value": [1e-6, 1e-2]},
    "momentum": {"_type": "uniform", "_value": [0, 0.99]},
}


def descend(trial: AskedTrial) -> None:
    rate, momentum = trial.parameters["rate"], trial.parameters["momentum"]
    x, y, dx, dy = -1.0, 1.0, 0.0, 0.0
    for step in range(1, 41):
        for _ in range(20):
            dx = momentum * dx + rate * (2 * (1 - x) + 400 * x * (y - x**2))
            dy = momentum * dy - rate * 200 * (y - x**2)
            x, y = x + dx, y + dy
        height = (1 - x) ** 2 + 100 * (y - x**2) ** 2
        if step > trial.steps:  # One that is taken up has reported some steps already.
            trial.report(height)
        if trial.should_stop():
            return
    trial.finish(height)


def attempt(trial: AskedTrial) -> None:
    try:
        descend(trial)
    except OverflowError:
        trial.fail("it diverged")


with Ledger.open() as ledger:
    if sys.argv[1:]:
        experiment = ledger.experiment(sys.argv[1])
    else:
        experiment = ledger.start_experiment(
            name="valley", search_space=SPACE, early_stop="halving", max_trials=60, seed=1
        )
    print(f"experiment {experiment.id}")
    for unfinished in experiment.trials("running"):
        attempt(experiment.take_up(unfinished.number))
    for trial in experiment:
        attempt(trial)

    best = experiment.best()
    print(experiment.show().trials)
    print(f"the best is trial {best.id}, at {best.value:.2g}, with {best.parameters}")
