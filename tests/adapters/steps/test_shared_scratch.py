"""Steps' directories at a site whose executor comes from another package."""

import os

import pytest

from jobledger.adapters.executors import installed
from jobledger.adapters.executors.contract import Observations
from jobledger.adapters.worker import worker
from jobledger.domain.capacity import Resources
from jobledger.domain.matching import Room
from tests.adapters.executors.background import Background
from tests.adapters.steps.runs import Runs, processing


class Far:
    """Its jobs run for ever, whether a worker watches or not."""

    is_remote = True

    def __init__(self, workplace):
        self._held = set()

    def start(self, orders, site):
        self._held |= {(order.job, order.attempt) for order in orders}
        self.given += [order.job for order in orders]

    adopt = start

    def room(self):
        return Room(Resources(8, 1 << 40, 0))

    def poll(self):
        return Observations()

    def held(self):
        return set(self._held)

    def cancel(self, attempts):
        self._held -= set(attempts)

    def descriptors(self):
        return []

    def backlog(self):
        return 0

    def withdraw(self, *reason):
        pass

    preempt = hand_over = close = withdraw


@pytest.fixture
def workers(ledger, workdir, monkeypatch):
    monkeypatch.setattr(Far, "given", [], raising=False)
    for module in (installed, worker):
        monkeypatch.setattr(module, "load", lambda name: Far)
    for name in ("in", "scratch"):
        (workdir / name).mkdir()
    (workdir / "in/a").write_text("a")
    ledger.add_site("far", executor="far", scratch=str(workdir / "scratch"))
    yield (started := Background(ledger))
    started.stop()


def test_a_steps_directory_outlives_its_worker_and_goes_once_its_attempt_is_over(
    ledger, workers, workdir, eventually
):
    run = Runs(ledger, site="far", maps={"s3://b": str(workdir)}, on_host=True)
    run.start("Processing", processing())
    for given in (["1"], ["1", "1"]):
        workers.start("far")
        eventually(lambda given=given: Far.given == given)
        workers.stop()
        assert len(os.listdir("scratch")) == 1
    (workdir / "scratch/mine.step").mkdir()
    run.stop()
    workers.start("far")
    eventually(lambda: os.listdir("scratch") == ["mine.step"])
