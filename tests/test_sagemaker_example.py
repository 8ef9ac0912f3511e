"""The definition that SageMaker's SDK wrote, run on this machine's own programs."""

import os
import sys

import pytest

from tests.conftest import REPOSITORY, tool

EXAMPLE = REPOSITORY / "examples/sagemaker"


@pytest.fixture
def start(cli, workdir, monkeypatch):
    tool("bwrap")
    monkeypatch.setenv("PATH", f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}")
    maps = f"--map=s3://wine/code={EXAMPLE}/code", f"--map=s3://wine/out={workdir}"
    command = "pipeline", "start", EXAMPLE / "pipeline.json", "--on-host", "--wait", *maps
    return lambda *more, status=0: cli(*command, *more, status=status)


def test_a_good_model_is_registered_and_used(start, ledger, workdir):
    start()
    assert [model.group for model in ledger.models()] == ["wine"]
    answers = (workdir / "answers/batch.csv.out").read_text().split()
    truth = [row[0] for row in (workdir / "test/test.csv").read_text().split()]
    assert sum(a == b for a, b in zip(answers, truth, strict=True)) >= 0.8 * len(truth)


def test_a_model_that_falls_short_fails_the_run(start, ledger, workdir):
    done = start("-p", "LeastAccuracy=1.1", status=1)
    assert "the accuracy is below 1.1" in done.stdout + done.stderr
    assert not ledger.models() and not (workdir / "answers").exists()
