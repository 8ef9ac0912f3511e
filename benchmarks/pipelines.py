"""A long chain of steps, and a large graph."""

import time
from collections.abc import Iterator

from benchmarks.measuring import Row, median, seconds
from benchmarks.server import fresh_database
from jobledger import JobSpec, Ledger
from jobledger.domain.pipeline.definition import Definition, Step

_NAP = JobSpec(function="benchmarks.jobs:nap", args=[0, {}]).to_spec()
_TRUE = JobSpec(command=["true"]).to_spec()
_WIDTH = 100


def layers(count: int) -> Definition:
    """Each step needs two of the layer before."""

    def needs(n: int) -> tuple[str, ...]:
        first = n - n % _WIDTH - _WIDTH
        return tuple(str(first + (n + shift) % _WIDTH) for shift in (0, 1)) if first >= 0 else ()

    return Definition(tuple(Step(str(n), job=_NAP, after=needs(n)) for n in range(count)))


def _run(server: str, definition: Definition) -> tuple[float, float]:
    """Seconds to start it, and milliseconds for each step."""
    with fresh_database(server), Ledger.open() as ledger:
        began = time.perf_counter()
        run = ledger.start_pipeline(definition)
        starting, running = time.perf_counter() - began, seconds(run.work)
        if run.show().counts != {"succeeded": len(definition.steps)}:
            raise RuntimeError("not every step succeeded")
        return starting, running * 1000 / len(definition.steps)


def rows(server: str) -> Iterator[Row]:
    for kind, job in (("functions", _NAP), ("commands", _TRUE)):
        steps = (Step(str(n), job=job, after=(str(n - 1),) * bool(n)) for n in range(1000))
        chain = Definition(tuple(steps))
        each = median(lambda chain=chain: _run(server, chain)[1])
        work = f"A chain of 1,000 no-op {kind}, for each step"
        yield Row(work, f"{each:.1f} ms", target="under 10 ms", met=each < 10)
    (_, small), (start, large) = (_run(server, layers(count)) for count in (10_000, 100_000))
    yield Row(
        "Start a graph of 100,000 steps", f"{start:.1f} s", target="under 15 s", met=start < 15
    )
    yield Row(
        "Run it, for each step", f"{large:.2f} ms", f"with 10,000 steps {small:.2f} ms",
        f"{large / small:.2f}", "the same", large / small < 1.25,
    )  # fmt: skip
