"""Pegasus workflows and WfFormat files. No command of the corpus is ever run."""

import os
import signal
import subprocess

import pytest
from msgspec import Raw, json
from msgspec.structs import replace
from Pegasus import api

from jobledger.adapters.client import context
from jobledger.adapters.formats.reading import read_pipeline
from jobledger.domain.errors import BadInput
from jobledger.domain.job.spec import Spec
from jobledger.domain.pipeline.graph import Graph
from jobledger.engine.pipelines.messages import Kickoff


@pytest.mark.parametrize("is_inline", [True, False])
def test_what_pegasus_writes_is_read_with_the_edges_of_its_files(workdir, needs, is_inline):
    box = api.Container("box", api.Container.DOCKER, "docker:///lab/tools:1")
    count = api.Transformation("count", site="local", pfn="/opt/wc", container=box)
    catalog = api.TransformationCatalog().add_containers(box).add_transformations(count)
    words = api.File("words")
    first = api.Job("list", _id="a").add_args("-n 010", "'x y'").set_stdout(words)
    second = api.Job(count, _id="b").add_args(words).add_inputs(words).add_env(MODE="fast")
    second.add_pegasus_profile(cores=2, memory="2 GB").add_dagman_profile(retry="3")
    flow = api.Workflow("flow", infer_dependencies=False).add_jobs(second, first)
    flow.add_transformation_catalog(catalog) if is_inline else catalog.write()
    flow.write("flow.yml")
    reading = read_pipeline("flow.yml")
    b, a = reading.pipeline.steps
    assert needs(reading.pipeline) == {"a": set(), "b": {"a"}}
    assert (json.decode(a.arguments)["command"], a.job.stdout) == (
        ["list", "-n", "010", "x y"],
        "words",
    )
    assert json.decode(b.arguments) == {"command": ["/opt/wc", "words"], "reads": ["words"]}
    assert (b.job.image, b.job.env, b.job.chdir) == ("lab/tools:1", {"MODE": "fast"}, str(workdir))
    assert (b.job.cpus, b.job.memory, b.job.retries) == (2, 2 << 30, 3)
    assert [each.rpartition(": ")[2] for each in reading.warnings] == ["list"]


def test_a_sub_workflow_is_read_and_cannot_start(read):
    found = read("pegasus: '5.0'\njobs: [{type: pegasusWorkflow, id: a, file: inner.yml}]")
    assert "of the type pegasusWorkflow" in Graph(found).obstacles[0]


def test_an_edge_to_no_job_is_named_with_its_line(read):
    with pytest.raises(BadInput, match=r":4: .*no job has the id 'z'"):
        read("pegasus: '5.0'\njobs: [{id: a, name: x}]\njobDependencies:\n- {id: a, children: [z]}")


def test_wfformat_has_edges_from_parents_children_and_files(reading, needs):
    tasks = [
        {"id": "a", "children": ["b"], "outputFiles": ["f"]},
        {"id": "b"},
        {"id": "c", "parents": ["b"], "inputFiles": ["f"]},
    ]
    ran = [{"id": "a", "coreCount": 2, "command": {"program": "x", "arguments": ["-n", 1]}}]
    body = {"specification": {"tasks": tasks}, "execution": {"tasks": ran}}
    found = reading({"schemaVersion": "1.5", "workflow": body})
    assert needs(found.pipeline) == {"a": set(), "b": {"a"}, "c": {"a", "b"}}
    first = found.pipeline.steps[0]
    assert (json.decode(first.arguments)["command"], first.job.cpus) == (["x", "-n", "1"], 2)
    assert "2 of its tasks, such as b, have no command" in found.warnings[0]


def test_a_real_graph_runs_in_order_though_its_worker_is_killed(
    shared, ledger, cli, workdir, eventually, needs
):
    file = shared / "corpus/pegasus-workflows/wfformat-1000genome-chameleon-22ch-100k-001.json"
    real, marks = read_pipeline(file).pipeline, workdir / "marks"
    wanted = needs(real)
    # One step stays until the kill, so that the worker is sure to die with work in hand.
    slow = [name for name, before in wanted.items() if not before][100]
    pause = "touch paused; until [ -e killed ]; do sleep 0.05; done; "

    def harmless(step):
        line = 'echo "start $0" >> marks; ' + pause * (step.name == slow) + 'echo "end $0" >> marks'
        arguments = Raw(json.encode({"command": ["/bin/sh", "-c", line, step.name]}))
        return replace(step, arguments=arguments, job=Spec(chdir=str(workdir)))

    ledger.set_policy(stall_after=3, lost_after=0, backoff=0)
    port, definition = ledger.port.pipelines, replace(real, steps=tuple(map(harmless, real.steps)))
    number = port.start(Kickoff(definition, context.capture(False))).number
    worker = cli.start("worker", "--slots", 4, stderr=subprocess.DEVNULL)
    try:
        eventually((workdir / "paused").exists, 60)
        os.kill(worker.pid, signal.SIGKILL)
        worker.wait()
    finally:
        (workdir / "killed").touch()
    assert port.get(number).state == "running" and ledger.count(state="succeeded") < 572
    cli.start("worker", "--slots", 4, stderr=subprocess.DEVNULL)
    eventually(lambda: port.get(number).state != "running", 120)

    assert port.get(number).state == "succeeded"
    assert ledger.count() == ledger.count(state="succeeded") == len(wanted) == 572
    ended = set()
    for what, name in map(str.split, marks.read_text().splitlines()):
        assert wanted[name] <= ended, name
        ended |= {name} if what == "end" else set()
    assert ended == set(wanted) and sum(map(len, wanted.values())) == 836
    assert ledger.verify().ok
