"""Pipelines written in Python, and the example."""

import shutil
import statistics
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import pytest
from msgspec import json

from jobledger import BadInput
from jobledger.adapters.client import context
from jobledger.adapters.formats.reading import read_pipeline
from jobledger.domain.event import PRESENT
from jobledger.domain.pipeline.definition import Branch
from jobledger.engine.pipelines.messages import Kickoff
from jobledger.pipeline import Pipeline

ROOT = Path(__file__).resolve().parents[1]


@pytest.fixture
def run(ledger, cli, eventually):
    cli.start("worker", stderr=subprocess.DEVNULL)

    def to_its_end(definition, **values):
        port, path = ledger.port.pipelines, {"PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin"}
        kickoff = Kickoff(definition, context.capture(False), values, environment=path)
        number = port.start(kickoff).number
        eventually(lambda: port.get(number).state != "running", 60)
        return port.get(number)

    return to_its_end


def test_the_builder_gives_what_the_examples_file_does():
    folder = ROOT / "examples/line"
    line = Pipeline("line", folder)
    noise, limit = line.parameter("noise", 0.1), line.parameter("limit", 0.5)
    draw = f"python3 line.py sample {noise} > points.json"
    line.job("sample", draw, reads=["line.py"], writes=["points.json"], cache=True)
    fit = line.job(
        "fit",
        ["python3", Path("line.py"), "fit"],
        reads=["line.py", "points.json"],
        writes=["model.json"],
        property_files={"report": "report.json"},
    )
    error = fit.files["report"].error
    good = line.condition("good", error < limit)
    with good.then():
        line.register("publish", "line", "model.json", metadata={"error": error})
    with good.otherwise():
        line.fail("give-up", f"the error is {error}, and the limit {limit}")

    def meaning(definition):
        found = json.decode(json.encode(definition))
        for part in (found, *(step.get("job", {}) for step in found["steps"])):
            part.pop("origin", None)
        return found

    assert meaning(line.definition()) == meaning(read_pipeline(folder / "pipeline.yaml").pipeline)


def test_the_example_takes_each_branch(run, ledger, workdir):
    shutil.copytree(ROOT / "examples/line", workdir / "line")
    definition = read_pipeline("line/pipeline.yaml").pipeline
    first = run(definition)
    assert first.state == "succeeded", first.reason
    assert [model.family for model in ledger.port.pipelines.models(PRESENT)] == ["line"]
    assert round(json.decode((workdir / "line/model.json").read_text())["slope"], 1) == 2
    assert run(definition, noise="5").reason.startswith("step give-up: the error is ")


def test_values_pass_between_steps_and_pick_a_branch(run, workdir):
    flow = Pipeline("flow", walltime=timedelta(minutes=1))
    word, n = flow.parameter("word", str), flow.parameter("n", 2)
    mean = flow.job("mean.1", function=statistics.mean, args=[[n, 5]])
    outer = flow.condition("outer", (mean.result > 3) & ~word.is_in(["it's", "b"]) | (n == 0))
    with outer.then(), flow.condition("inner", n != 2).otherwise():
        flow.job("say", f"echo '{word}' {mean.result} > said")
    flow.job("last", ["true"], after=[outer])
    definition = flow.definition()
    assert [step.branch for step in definition.steps[2:]] == [
        Branch("outer", True), Branch("inner", False), None,
    ]  # fmt: skip
    assert run(definition, word="it's").state == "succeeded" and not (workdir / "said").exists()
    assert run(definition, word="a'; touch x").state == "succeeded"
    assert (workdir / "said").read_text() == "a'; touch x 3.5\n"


def test_mistakes_are_named(workdir):
    flow = Pipeline("flow")
    with pytest.raises(TypeError, match=r"Pipeline\.condition"):
        bool(flow.parameter("n", 1) > 0)
    with pytest.raises(BadInput, match=r"^a\.cpu: .*did you mean 'cpus'"):
        flow.job("a", "true", cpu=2)
    with pytest.raises(BadInput, match="could not import"):
        flow.job("a", function=lambda: 1)
    train = flow.sagemaker("train", "Training", {})
    flow.register("keep", "g", train.model, description=train.properties.Nme)
    with pytest.raises(BadInput, match=r"step keep: Steps\.train\.Nme: "):
        flow.definition()


def test_a_type_checker_finds_mistakes(tmp_path):
    lines = [
        "from jobledger.pipeline import Pipeline",
        "p = Pipeline('p')",
        "n, word = p.parameter('n', 1), p.parameter('w', str)",
        "a = p.job('a', ['x', n], cpus=2, env={'W': word})",
        "p.condition('c', (n > 1) & (word == 'a'), a.result.loss < 0.5, n.is_in([1]))",
        "p.job('b', 'x', cpu=2)",
        "p.condition('d', n > 'one')",
        "p.sagemaker('t', 'Training', {}).outputs",
    ]
    (tmp_path / "use.py").write_text("\n".join(lines))
    argv = [sys.executable, "-m", "mypy", "--follow-imports=silent", tmp_path / "use.py"]
    said = subprocess.run(argv, cwd=ROOT, capture_output=True, text=True).stdout
    assert [line.split(":")[1] for line in said.splitlines() if ": error" in line] == [
        "6",
        "7",
        "8",
    ]


def test_register_waits_for_the_step_that_writes_its_model():
    flow = Pipeline("p")
    flow.job("train", "false", writes=["m.json"])
    flow.register("reg", "g", Path("m.json"))
    assert flow.definition().steps[1].after == ("train",)
