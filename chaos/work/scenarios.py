"""What clients ask for. Each scenario gives the number of jobs that it made.

A client that is killed begins its scenario again, so each must be safe to repeat.
"""

import json
from collections.abc import Callable
from pathlib import Path
from random import Random
from typing import Any

from chaos.work import jobs
from chaos.work.sender import Sender
from jobledger import JobSpec

_ALWAYS = 1000
_IMPORTED_SINCE = 1_700_000_000


def _function(seconds: float = 0, failures: int = 0, prints: int = 0, **fields: Any) -> JobSpec:
    labels = {"prints": str(prints)} if prints else None
    arguments = ["NAME", seconds, failures, prints]
    return JobSpec(function=f"{jobs.__name__}:run", args=arguments, labels=labels, **fields)


def _command(seconds: float = 0, failures: int = 0, more: str = "", **fields: Any) -> JobSpec:
    words = ["/bin/sh", "-c", jobs.SCRIPT, "job", "NAME", f"{seconds:g}", str(failures), more]
    return JobSpec(command=words, **fields)


class Scenario:
    def __init__(self, sender: Sender, key: str, chance: Random) -> None:
        self._sender, self._key, self._chance = sender, key, chance

    def _nap(self) -> float:
        return round(self._chance.expovariate(1 / 0.06), 3)

    def _any(self, **fields: Any) -> JobSpec:
        return self._chance.choice((_function, _command))(self._nap(), **fields)

    def _submit(self, *specs: JobSpec, part: str = "") -> list[str]:
        return self._sender.submit(specs, self._key + part)

    def plain(self) -> int:
        """The fastest way in, with neither a key nor the decision lock."""
        return len(self._sender.submit([self._any()]))

    def burst(self) -> int:
        """Jobs so short that workers claim them ahead."""
        specs = [_function(priority=1)] * self._chance.randrange(20, 150)
        return len(self._sender.submit(specs, self._chance.choice((None, self._key))))

    def repeated(self) -> int:
        specs = [self._any() for _ in range(self._chance.randint(1, 3))]
        self._submit(*specs)
        return len(self._submit(*specs))

    def retried(self) -> int:
        flaky, doomed = self._any(failures=1, retries=2), self._any(failures=_ALWAYS, retries=1)
        return len(self._submit(flaky, doomed))

    def never_twice(self) -> int:
        specs = [self._any(never_twice=True, failures=n // 3) for n in range(4)]
        return len(self._submit(*specs))

    def long(self) -> int:
        careful = self._chance.random() < 0.5
        return len(
            self._submit(_command(round(self._chance.uniform(0.5, 3), 2), never_twice=careful))
        )

    def narrow(self) -> int:
        return len(self._submit(*(_function(0.04, project="narrow") for _ in range(6))))

    def printing(self) -> int:
        """Output that goes with the report, and output that is sent by itself."""
        specs = [_function(self._nap(), prints=n) for n in (1, 5000)]
        command = _command(self._nap(), more='yes "$1" | head -n 50', labels={"prints": "50"})
        return len(self._submit(*specs, command))

    def sandboxed(self) -> int:
        """Then a cleaning. One job is held until the campaign ends, through all the others."""
        fields: dict[str, Any] = {
            "more": 'cp "$1" kept.txt',
            "inputs": ["NAME"],
            "outputs": ["kept.txt"],
        }
        held, retried = _command(hold=True, **fields), _command(failures=1, retries=1, **fields)
        self._sender.submit([held, retried])

        def clean(name: str, tell: Callable[..., None]) -> int:
            tell()
            return self._sender.ledger.clean().freed_files

        self._sender.persist("clean", clean)
        return 1

    def untidy(self) -> int:
        """One leaves a daemon, and one would never end."""
        daemon = _command(more="setsid sleep 86400 & sleep 0.05")
        return len(self._submit(daemon, _command(86400, walltime=0.3)))

    def array(self) -> int:
        size, throttle = self._chance.randrange(5, 40), self._chance.choice(("", "%3"))
        [array] = self._submit(_function(0.01, array=f"1-{size}{throttle}"))
        self._submit(self._any(after=f"afterany:{array}"), part="-after")
        return size + 1

    def dependants(self) -> int:
        sound, doomed = self._submit(self._any(), self._any(failures=_ALWAYS))
        needs = (f"afterok:{sound}", f"afterok:{doomed}", f"afternotok:{doomed}")
        return 2 + len(self._submit(*(self._any(after=each) for each in needs), part="-after"))

    def held(self) -> int:
        ids = self._submit(self._any(hold=True), self._any(), self._any())
        self._sender.control("hold", ids[1:])
        self._sender.control("release", ids)
        return len(ids)

    def cancelled(self) -> int:
        """It finds jobs waiting, running and ended."""
        ids = self._submit(_function(priority=2), _command(86400, priority=2), self._any())
        self._submit(self._any(), part="-meanwhile")
        self._sender.control("cancel", ids)
        self._sender.control("cancel", ids[:2])
        self._sender.control("rerun", ids[2:])
        return len(ids) + 1

    def _start(self, command: str, size: int, start: Callable[[], str]) -> int:
        """Twice, so that its key is tried even if no answer is lost."""

        def send(name: str, tell: Callable[..., None]) -> str:
            tell(size=size, key=self._key)
            return start()

        for _ in range(2):
            self._sender.persist(command, send)
        return size

    def experiment(self) -> int:
        name, trials = self._key, self._chance.randrange(8, 30)

        def start() -> str:
            return self._sender.ledger.start_experiment(
                name=name, search_space={"x": {"_type": "uniform", "_value": [0, 1]}},
                trial=JobSpec(function=f"{jobs.__name__}:trial", kwargs={"name": name}, name=name),
                tuner="random", max_trials=trials, concurrency=3, key=name,
            ).id  # fmt: skip

        return self._start("experiment", trials, start)

    def pipeline(self) -> int:
        """Each step needs up to two earlier ones."""
        name, size = self._key, self._chance.randrange(5, 25)
        prefix = name.replace(".", "-")
        steps = {
            (step := f"{prefix}-{n}"): {
                "function": f"{jobs.__name__}:run", "args": [step, 0.01, 0, 0],
                "after": [f"{prefix}-{it}" for it in self._chance.sample(range(n), min(n, 2))],
            }
            for n in range(size)
        }  # fmt: skip
        path, ledger = Path(f"{name.partition('.')[0]}.json"), self._sender.ledger
        path.write_text(json.dumps({"name": name, "steps": steps}))
        return self._start("pipeline", size, lambda: ledger.start_pipeline(path, key=name).id)

    def history(self) -> int:
        """An import of PBS accounting. Its jobs are not run, so they do not count."""
        first, size = self._chance.randrange(10**12), self._chance.randrange(20, 200)
        path = Path(f"{self._key}.accounting")
        path.write_text("".join(_accounting(id) for id in range(first, first + size)))

        def send(name: str, tell: Callable[..., None]) -> int:
            tell(first=first, size=size)
            return self._sender.ledger.import_history(path, site="far", timezone="UTC").records

        self._sender.persist("import", send)
        path.unlink()
        return 0


def _accounting(id: int) -> str:
    at = _IMPORTED_SINCE
    facts = f"user=ada group=lab jobname=old queue=batch ctime={at} qtime={at} start={at + 10}"
    return (
        f"11/14/2023 22:13:20;Q;{id}.far;queue=batch\n"
        f"11/14/2023 22:13:30;S;{id}.far;{facts}\n"
        f"11/14/2023 22:13:40;E;{id}.far;{facts} end={at + 20} Exit_status=0\n"
    )


#: Each, with how often it comes.
WEIGHTS: dict[Callable[[Scenario], int], float] = {
    Scenario.plain: 50, Scenario.burst: 5, Scenario.repeated: 6, Scenario.retried: 4,
    Scenario.never_twice: 6, Scenario.long: 2, Scenario.narrow: 3, Scenario.printing: 3,
    Scenario.sandboxed: 2, Scenario.untidy: 1, Scenario.array: 3, Scenario.dependants: 4,
    Scenario.held: 4, Scenario.cancelled: 4, Scenario.experiment: 1, Scenario.pipeline: 1,
    Scenario.history: 0.5,
}  # fmt: skip


def play(sender: Sender, client: str, seed: int, number: int) -> int:
    """A client begins with each scenario once, so that a short run has them all."""
    chance, plays = Random(f"{seed} {client} {number}"), list(WEIGHTS)
    if number < len(plays):
        chosen = Random(f"{seed} {client}").sample(plays, len(plays))[number]
    else:
        [chosen] = chance.choices(plays, list(WEIGHTS.values()))
    return chosen(Scenario(sender, f"{client}.{number}", chance))
