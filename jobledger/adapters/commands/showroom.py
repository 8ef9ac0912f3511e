"""What `demo --serve` shows: a made-up month of a cluster, and real work that goes on."""

import random
import time
from collections.abc import Iterator

_DAY = 86400
#: A group, its jobs' name, their CPUs and their usual hours.
_GROUPS = (
    ("climate", "ocean-run", (64, 128), 5),
    ("genomics", "align", (4, 8, 16), 2),
    ("materials", "relax", (32, 64), 3),
    ("astronomy", "calibrate", (1, 2, 8), 1),
    ("vision", "train", (16, 32), 6),
)
_ENDS = {
    "COMPLETED|0:0": 88,
    "FAILED|1:0": 5,
    "TIMEOUT|0:0": 2,
    "OUT_OF_MEMORY|0:125": 2,
    "CANCELLED|0:15": 3,
}

_EXPERIMENT = """\
name: learning-rate
goal: minimize
tuner: random
seed: 1
max_trials: 24
concurrency: 2
search_space:
  rate: {_type: loguniform, _value: [0.0001, 1]}
  layers: {_type: choice, _value: [2, 4, 8]}
  dropout: {_type: uniform, _value: [0, 0.5]}
trial:
  command: [%(python)s, train.py]
"""
_TRAIN = """\
import math

from jobledger import trial

given = trial.parameters()
floor = 0.1 + abs(math.log10(given["rate"]) + 2) / 4 + given["dropout"] / given["layers"]
for step in range(12):
    loss = floor + 2 * math.exp(-step * given["rate"] ** 0.2)
    trial.report(loss)
trial.finish(loss)
"""
_PIPELINE = """\
name: nightly
parameters: {limit: 0.5}
steps:
  fetch: {command: seq 100 > points, writes: [points]}
  odd: {command: "awk '$1 % 2' points > odd", reads: [points], writes: [odd]}
  even: {command: "awk '1 - $1 % 2' points > even", reads: [points], writes: [even]}
  fit:
    command: 'cat odd even > model; echo ''{"error": 0.2}'' > report.json'
    reads: [odd, even]
    writes: [model]
    property_files: {report: report.json}
  good:
    if: steps.fit.files.report.error < parameters.limit
    then: {publish: {register: {group: nightly, model: model}}}
    else: {give-up: {fail: the error is too large}}
"""

COMMANDS = (
    "import history.txt --site cluster --timezone UTC",
    "limit set max_run=[u:PBS_GENERIC=4] --site local --reason 'the file server is slow'",
    "submit --name average --input average.sh --input readings.txt --output mean.txt"
    " -- sh average.sh",
    "submit --name flaky --retries 1 -- sh flaky.sh",
    "submit --name broken -- sh -c 'echo no such table: runs >&2; exit 2'",
    "submit --name reviewed-first --hold -- true",
    "pipeline start pipeline.yaml",
    "submit --name monitor -- sh -c 'while date; do sleep 1; done'",
    "experiment start experiment.yaml",
    "submit --name sweep --array 1-200%1 -- sleep 10",
)  # fmt: skip


def files(python: str) -> dict[str, str]:
    return {
        "history.txt": "\n".join(_history()) + "\n",
        "experiment.yaml": _EXPERIMENT % {"python": python},
        "train.py": _TRAIN,
        "pipeline.yaml": _PIPELINE,
    }


def _history() -> Iterator[str]:
    """As `sacct --parsable2` prints it."""
    yield "JobID|JobName|User|Partition|AllocCPUS|Submit|Start|End|State|ExitCode"
    chance, now = random.Random(1), time.time()
    at, number = now - 30 * _DAY, 48000
    while at < now:
        owner, name, cpus, hours = chance.choice(_GROUPS)
        start = at + chance.expovariate(1 / 1200)
        moments = at, start, start + chance.expovariate(1 / 3600 / hours)
        if moments[-1] < now:
            number += 1
            times = "|".join(time.strftime("%FT%T", time.gmtime(each)) for each in moments)
            [end] = chance.choices(list(_ENDS), list(_ENDS.values()))
            yield f"{number}|{name}|{owner}|batch|{chance.choice(cpus)}|{times}|{end}"
        at += chance.expovariate(1 / (600 if time.gmtime(at).tm_wday < 5 else 1800))
