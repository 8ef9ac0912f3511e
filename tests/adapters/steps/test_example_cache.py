"""The example's cached step, whose shell line has a reference."""

import os
import shutil
from pathlib import Path

from jobledger.adapters.client import context
from jobledger.adapters.formats.reading import read_pipeline
from jobledger.domain.event import PRESENT
from jobledger.engine.pipelines.messages import Kickoff


def test_the_examples_first_step_hits_on_a_second_run(ledger, workdir):
    shutil.copytree(Path(__file__).resolve().parents[3] / "examples/line", workdir / "line")
    definition, port, hits = read_pipeline("line/pipeline.yaml").pipeline, ledger.port.pipelines, []
    for _ in range(2):
        path = {"PATH": os.environ["PATH"]}
        number = port.start(
            Kickoff(definition, context.capture(False), {}, environment=path)
        ).number
        ledger.worker().run(until_idle=True)
        hits.append(bool(port.steps(number, -1, PRESENT)[0].stage.result.cached))
    assert hits == [False, True]
