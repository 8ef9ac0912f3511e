"""Steps on a real worker."""

import os
import tarfile
from hashlib import sha256

import pytest
from msgspec import json

from jobledger.adapters.steps import shell_words
from jobledger.adapters.steps.inputs import Inputs
from jobledger.domain.errors import BadInput
from jobledger.domain.job.spec import Spec
from jobledger.domain.job.work import PropertyFile, Size
from tests.adapters.steps.runs import TRAIN, pack, processing, step, transform
from tests.conftest import tool


def test_the_cache_misses_when_a_script_or_an_output_changes_and_no_path_does(run, workdir):
    job = {"command": ["sh", "make.sh"], "writes": ["out"]}
    (script := workdir / "make.sh").write_text("echo 1 > out")
    assert [bool(run("Job", job).cached) for _ in range(2)] == [False, True]
    out = workdir / "out"
    for change in (
        lambda: script.write_text("echo 2 > out"),
        out.unlink,
        lambda: out.write_text(""),
    ):
        change()
        assert not run("Job", job).cached
        assert out.read_text() == "2\n"


def test_a_training_script_gets_sagemakers_layout_on_the_host(run, workdir):
    tool("bwrap")
    (workdir / "fit.sh").write_text('echo "$@" $SM_HP_DEPTH > $SM_MODEL_DIR/m; echo loss=0.5')
    with tarfile.open("code.tgz", "w:gz") as tar:
        tar.add("fit.sh")
    placement = {"maps": {"s3://b": str(workdir)}, "on_host": True}
    made = json.decode(run("Training", TRAIN, **placement).properties)
    assert made["FinalMetricDataList"][0]["Value"] == 0.5
    with tarfile.open(made["ModelArtifacts"]["S3ModelArtifacts"].removeprefix("s3://b/")) as tar:
        assert tar.extractfile("m").read() == b"--depth 3 3\n"
    assert run("Training", TRAIN, **placement).cached


def test_changed_code_at_the_same_uri_misses_the_cache(run, workdir):
    tool("bwrap")
    placement = {"maps": {"s3://b": str(workdir)}, "on_host": True}
    for loss in (1, 2):
        (workdir / "fit.sh").write_text(f"echo > $SM_MODEL_DIR/m; echo loss={loss}")
        with tarfile.open("code.tgz", "w:gz") as tar:
            tar.add("fit.sh")
        result = run("Training", TRAIN, **placement)
        assert not result.cached
        assert json.decode(result.properties)["FinalMetricDataList"][0]["Value"] == loss
    assert run("Training", TRAIN, **placement).cached


def test_a_lineage_gives_a_files_own_digest_and_none_of_what_is_absent(
    on_host, ledger, cli, workdir
):
    pack("code.tgz", {"fit.sh": "echo > $SM_MODEL_DIR/m"})
    plain = step("plain", "Job", {"command": ["sh", "-c", "cd ."], "writes": [f"{workdir}/never"]})
    keep = {"ModelPackageGroupName": "g"}
    on_host("Training", TRAIN, plain, step("keep", "RegisterModel", keep, after=("plain", "a")))
    shown = cli("model", "show", "g", 1).stdout
    for file in (workdir / "code.tgz", *workdir.glob("out/*/output/model.tar.gz")):
        assert f"{file.name} (SHA-256 {sha256(file.read_bytes()).hexdigest()[:12]})" in shown
    assert shown.count("SHA-256") == 2 and "read  " not in shown
    assert "/never (no digest)" in shown and "output.tar.gz (empty or absent)" in shown


def test_an_output_that_is_not_mapped_is_refused_before_anything_runs(run):
    with pytest.raises(BadInput, match="its output s3://b/out is not mapped"):
        run("Training", TRAIN)


def test_processing_reads_and_writes_mapped_directories(run, workdir):
    tool("bwrap")
    (workdir / "in").write_text("x")
    request = processing("cp processing/in/in processing/out/copy")
    request["ProcessingResources"]["ClusterConfig"]["InstanceType"] = "ml.p3.8xlarge"
    run(
        "Processing", request, maps={"s3://b": str(workdir)}, on_host=True, instances={"*": "local"}
    )
    assert (workdir / "out/copy").read_text() == "x"


def test_an_image_is_given_to_the_runtime(run, workdir, monkeypatch):
    (workdir / "in").write_text("x")
    (workdir / "podman").write_text(f'#!/bin/sh\necho "$@" > {workdir}/said')
    (workdir / "podman").chmod(0o755)
    monkeypatch.setenv("PATH", f"{workdir}:{os.environ['PATH']}")
    changes = {"images": {"old": "new"}, "instances": {"*": "local"}}
    run("Processing", processing("true"), maps={"s3://b": str(workdir)}, **changes)
    said = (workdir / "said").read_text()
    assert said.endswith("--entrypoint=sh new -c true\n")
    assert ',"target=/opt/ml/processing" ' in said


def test_a_transform_calls_the_models_script_for_each_record(on_host, workdir):
    (workdir / "rows").write_text("1\n2\n")
    script = "model_fn = lambda _: 3\ntransform_fn = lambda m, body, *_: str(m * int(body))"
    pack("model.tgz", {"code/infer.py": script})
    steps = transform({"SAGEMAKER_PROGRAM": "infer.py"}, BatchStrategy="SingleRecord")
    on_host("Transform", *steps)
    assert (workdir / "out/rows.out").read_text() == "3\n6\n"
    assert on_host("Transform", *steps).cached
    pack("model.tgz", {"code/infer.py": "model_fn = str\ntransform_fn = lambda *_: '0'"})
    on_host("Transform", *steps)
    assert (workdir / "out/rows.out").read_text() == "0\n0\n"


@pytest.mark.parametrize(
    ("line", "hits"),
    [
        ("cd sub && sh s.sh > ../o", False),
        ("sh $PWD/sub/s.sh > o", True),
        ('sh "${PIPELINE_VALUE_1}"/s.sh > o', True),
    ],
)
def test_a_script_that_a_shell_line_reaches_indirectly_counts(run, workdir, line, hits):
    job = {"command": ["sh", "-c", line], "writes": ["o"], "env": {"PIPELINE_VALUE_1": "sub"}}
    (workdir / "sub").mkdir()
    for said in "12":
        (workdir / "sub/s.sh").write_text(f"echo {said}")
        run("Job", job)
        assert (workdir / "o").read_text() == f"{said}\n"
    assert bool(run("Job", job).cached) == hits


@pytest.mark.parametrize(
    "line",
    ["sh *.sh", "sh $(ls)", 'sh "`ls`"', "sh ~/s", "sh $UNSET", "A=t; sh $A", "sh ${A:-b}",
     "for A in t; do sh $A; done", "bash -c 'cd d; sh s'", "env -C d sh s", "sh $GLOB",
     "sh <<E\ns\nE", "# it's\ncd d # it's"],
)  # fmt: skip
def test_a_line_whose_files_cannot_be_known_is_not_guessed_at(line):
    with pytest.raises(shell_words.UnknowableError):
        shell_words.Expansion(["sh", "-c", line], {"A": "s", "GLOB": "*"})


def test_quotes_decide_what_a_line_expands():
    line = """[ -f a ] && awk '{print $1}' "$A"'*' $A>o"""
    found = shell_words.Expansion(["sh", "-c", line], {"A": "x y"})
    assert found.words[3:] == ["[", "-f", "a", "]", "awk", "{print $1}", "x y*", "x", "y", "o"]


def test_an_inherited_variable_counts_if_the_line_names_it(run, workdir):
    job, spec = (
        {"command": ["sh", "-c", "echo $FOO > o"], "writes": ["o"]},
        Spec(inherit_env=("*",)),
    )
    given = [{"FOO": "1"}, {"FOO": "1", "BAR": "2"}, {"FOO": "2"}]
    hits = [bool(run("Job", job, job=spec, variables=each).cached) for each in given]
    assert hits == [False, True, False]
    assert (workdir / "o").read_text() == "2\n"


def test_the_cache_misses_when_an_output_or_a_property_file_is_gone(run, workdir):
    (workdir / "make.sh").write_text("echo 1 | tee kept r.json > a.log")
    job = {"command": ["sh", "make.sh"]}
    fields = {"job": Spec(outputs=("kept", "*.log")), "files": (PropertyFile("r", "r.json"),)}
    assert [bool(run("Job", job, **fields).cached) for _ in range(2)] == [False, True]
    for name in ("kept", "r.json", "a.log"):
        (workdir / name).unlink()
        assert not run("Job", job, **fields).cached
        assert (workdir / name).exists()


def test_an_input_that_is_edited_before_it_is_copied_gets_the_copys_digest(
    on_host, workdir, monkeypatch
):
    (workdir / "in").write_text("old")
    copy = Inputs._copy
    monkeypatch.setattr(Inputs, "_copy", lambda *a: (workdir / "in").write_text("new") and copy(*a))
    inputs = on_host("Processing", processing()).inputs
    assert (workdir / "out/in").read_text() == "new"
    assert inputs == {"s3://b/in": sha256(b"new").hexdigest()}


@pytest.mark.parametrize(
    ("edit", "undo"),
    [
        ("echo edited > data/a", ":"),
        ("echo edited > data/a", "echo first > data/a"),
        ("echo edited > data/b", "rm data/b"),
    ],
)
def test_a_result_from_an_input_that_was_edited_meanwhile_is_never_reused(run, workdir, edit, undo):
    (workdir / "data").mkdir()
    (workdir / "data/a").write_text("first\n")
    (workdir / "make.sh").write_text(". ./before; cat data/* > out; . ./after")
    (workdir / "before").write_text(edit)
    (workdir / "after").write_text(undo)
    job = {"command": ["sh", "make.sh"], "reads": ["data"], "writes": ["out"]}
    run("Job", job)
    assert "edited" in (workdir / "out").read_text()
    (workdir / "data/a").write_text("first\n")
    for name in ("before", "after"):
        (workdir / name).write_text("")
    assert not run("Job", job).cached
    assert (workdir / "out").read_text() == "first\n"


def test_a_capped_step_is_told_which_amounts_were_cut(on_host):
    request = processing("true") | {"ProcessingInputs": []}
    request["ProcessingResources"]["ClusterConfig"]["InstanceType"] = "ml.m5.large"
    on_host("Processing", request, most=Size(cpus=1, memory=1 << 30, gpus=4))
    assert "it asks for: CPUs 1 of 2, memory 1 GiB of 8 GiB\n" in on_host.logs("stderr")
