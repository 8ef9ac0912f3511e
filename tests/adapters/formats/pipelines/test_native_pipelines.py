"""Our own pipeline files."""

import itertools
import os
import subprocess

import pytest
from msgspec import json

from jobledger.adapters.formats.pipelines import expressions, shell_line
from jobledger.adapters.formats.reading import read_file, read_pipeline
from jobledger.domain.errors import BadInput
from jobledger.domain.pipeline import references
from jobledger.domain.pipeline.definition import Branch, Parameter, Retry

WHOLE = """\
name: café
parameters:
  rate: 1e-3
  size: {type: integer, choices: [1, 2]}
defaults: {memory: 1gb, env: {A: "1"}}
steps:
  fit:
    function: m:fit
    kwargs: {rate: "${{ parameters.rate }}", depth: 3, tag: "r${{ run.id }}"}
    env: {B: 010}
    reads: [./data/part.csv]
    retry: {most: 2, interval: 1m, faults: Step.THROTTLING}
    cache: 2h
  split:
    command: [split, 1.10]
    inputs: [raw.csv]
    writes: data
  tune:
    after: split
    tune:
      search_space: {x: {_type: choice, _value: [1, 2]}}
      trial: {command: [fit, "${{ parameters.size }}"]}
      max_trials: 2
  good:
    if: ${{ steps.fit.result.loss }} < steps.tune.best.value
    then:
      keep: {register: {group: g, model: m.bin}}
    else:
      - name: stop
        fail: x was ${{ steps.tune.best.parameters.x }}
"""


def test_a_file_means_what_it_says(read, needs, workdir):
    found = read(WHOLE)
    fit, split, tune, _, keep, stop = found.steps
    here = str(workdir / "project")
    assert found.parameters == (
        Parameter("rate", "Float", 0.001),
        Parameter("size", "Integer", None, (1, 2)),
    )
    assert needs(found) == {
        "fit": {"split"}, "split": set(), "tune": {"split"}, "good": {"fit", "tune"},
        "keep": {"good"}, "stop": {"good", "tune"},
    }  # fmt: skip
    given = json.decode(fit.arguments)
    assert given["env"] == {"A": "1", "B": "010"}
    assert (given["kwargs"]["rate"], given["kwargs"]["depth"]) == ({"Get": "Parameters.rate"}, 3)
    assert (fit.job.chdir, fit.job.memory, fit.cache_expiry) == (here, 1 << 30, 7200)
    assert fit.retries == (Retry(("Step.THROTTLING",), 60, most=2),)
    assert json.decode(split.arguments)["command"] == ["split", "1.10"]
    assert (split.job.input_sandbox, split.job.chdir) == ((f"{here}/raw.csv",), None)
    assert (tune.plan.max_trials, tune.plan.trial.chdir) == (2, here)
    assert (keep.branch, stop.branch) == (Branch("good", True), Branch("good", False))
    assert f"{here}/m.bin" in bytes(keep.arguments).decode()


def test_line_ends_and_a_byte_order_mark_change_nothing(read, workdir):
    plain = read(WHOLE)
    (workdir / "project/flow.yaml").write_text("\ufeff\n" + WHOLE, newline="\r\n")
    assert read_pipeline("project/flow.yaml").pipeline == plain


@pytest.mark.parametrize(
    ("step", "words"),
    [
        ("{comand: x}", "did you mean 'command'"),
        ("{cpus: 2}", "needs a command"),
        ("{command: x, memory: 4}", "is not a size"),
        ("{command: x, array: 1-3}", "no such field"),
        ("{command: x, after: z}", "waits for 'z'"),
        ("{command: x, cpus: '${{ parameters.n }}'}", "a reference can be only in command"),
        ("{command: 'x ${{ params.n }}'}", "'params.n' is not a reference"),
        ("{command: 'x ${{ parameters.n'}", "is not closed"),
        ("{command: 'x ${{ parameters.n }}'}", "there are only none"),
        ("{command: 'x ${{ steps.a.result }}'}", "only a function has a result"),
        ("{command: 'x ${{ steps.a.files.r.k }}'}", "property files are none"),
        ("{command: [x, ${{ run.id }}]}", "needs quotes"),
        ("{command: [x, [y]]}", "put it in quotes"),
        ("{command: 'echo $(( ${{ run.id }} ))'}", "arithmetic"),
        ('{command: "cat <<E\\n${{ run.id }}\\nE"}', "here-document"),
        ("{command: [env, sh, -c, 'x ${{ run.id }}']}", "a shell that env starts"),
        ("{command: x, if: run.id == 'a'}", "under `then`"),
        ("{if: run.id == prod}", "put a text in quotes"),
        ("{if: 1 + 1 > 1}", "is not a condition"),
        ("{command: x, cache: 5}", "is not a duration"),
        ("{command: x, retry: 21}", "from 0 to 20"),
        ("{register: {group: g, aproval: x}}", "did you mean approval"),
        ("{type: Lambda, arguments: {}}", "write Processing or"),
        ("{tune: {search_space: {}, trial: {comand: x}}}", "did you mean 'command'"),
    ],
)
def test_a_mistake_is_named_with_its_line(read, step, words):
    with pytest.raises(BadInput, match=rf"^project/flow.yaml:3: .*{words}"):
        read(f"steps:\n  a: {{command: x}}\n  b: {step}\n")


def test_a_default_must_have_its_parameters_type(read):
    with pytest.raises(BadInput, match=r":2: .*Integer, and 'x' is not"):
        read("parameters:\n  n: {type: integer, default: x}\nsteps: {a: {command: x}}")


@pytest.mark.parametrize(
    ("line", "printed"),
    [
        ("printf %s @", "@"),
        ('printf %s "a @ b"', "a @ b"),
        ("printf %s 'a @ b'", "a @ b"),
        ('printf %s "it\'s @"', "it's @"),
        (r"printf %s \"@", '"@'),
        ("printf %s 'a\\'@", "a\\@"),
        ('printf %s "$(printf %s @)@"', "@@"),
        ('printf %s "`printf %s @`"', "@"),
        ("# it's\nprintf %s $((1<<(1)))@", "2@"),
        ("x=1; printf %s ${x}'$${{'@", "1${{@"),
    ],
)
@pytest.mark.parametrize("shell", [["sh", "-c"], ["bash", "-o", "pipefail", "-ec"]])
def test_a_value_in_a_shell_line_stays_one_piece_of_text(workdir, shell, line, printed):
    value = "a  'b' \"c\" *; touch x $(touch y) `touch z` \\ $HOME"
    words, variables = shell_line.command([*shell, line.replace("@", "${{ parameters.p }}")])
    env = os.environ | dict.fromkeys(variables, value)
    done = subprocess.run(words, env=env, capture_output=True, text=True)
    assert (done.stdout, os.listdir()) == (printed.replace("@", value), [])


@pytest.mark.parametrize(
    "text",
    [
        "A < B", "A != B", "0 <= A < B", "A == 1 or B == 1 and A > -1", "not (A >= 1 and B <= 1)",
        "A in [0, B]", "A not in (1, 2) and B > 0.5",
    ],
)  # fmt: skip
def test_a_condition_holds_when_pythons_does(text):
    class Scope(dict):
        def get(self, reference):
            return self[reference.name]

    tests = expressions.conditions(text.replace("A", "parameters.a-1").replace("B", "parameters.b"))
    references.check_conditions(tests)
    for a, b in itertools.product(range(3), repeat=2):
        resolved = references.resolve(tests, Scope({"a-1": a, "b": b}), {})
        assert all(map(references.holds, resolved)) == eval(text, {"A": a, "B": b})


def test_a_scripts_own_option_is_not_the_shells():
    words, variables = shell_line.command(["bash", "fit.sh", "-c", "${{ parameters.p }}"])
    assert (words[-1], variables) == ({"Get": "Parameters.p"}, {})


def test_a_directory_waits_for_what_is_written_into_it(read, needs):
    steps = {
        "a": {"command": "x", "chdir": "out", "writes": ["a/${{ run.id }}"]},
        "b": {"command": "x", "writes": ["outer"]},
        "c": {"command": "x", "reads": ["out/"], "writes": ["out/c"]},
    }
    assert needs(read({"steps": steps}))["c"] == {"a"}


def test_other_files_with_the_word_steps_are_left_to_their_readers(workdir):
    for text, format in {
        "steps: {_type: choice, _value: [1]}": "search-space",
        "function: m:f\nkwargs:\n  steps: 3": "native",
        "#!/bin/sh\n#SBATCH -c 1\ncat <<E\nsteps:\nE": "slurm",
    }.items():
        (workdir / "f").write_text(text)
        assert read_file("f").format == format
        with pytest.raises(BadInput, match="this is not a pipeline"):
            read_pipeline("f")


def test_inspect_shows_a_pipeline_and_then_its_problems(cli, workdir):
    (workdir / "p.yaml").write_text(WHOLE)
    [meaning] = cli.json("inspect", "p.yaml")
    assert meaning["pipeline"]["parameters"]["rate"]["default"] == 0.001
    assert meaning["pipeline"]["steps"][0]["needs"] == ["split"]
    assert "jobledger pipeline start p.yaml" in cli("submit", "p.yaml", status=2).stderr
    (workdir / "p.yaml").write_text(WHOLE.replace("after: split", "after: good"))
    done = cli("inspect", "p.yaml", status=2)
    assert "unless good" in done.stdout and "in a cycle" in done.stderr


@pytest.mark.parametrize("model", ["m.json", "out/m.json", "s3://b/m", "m-${{ run.id }}.json"])
def test_register_waits_for_the_step_that_writes_its_model(read, needs, model):
    steps = {
        "train": {"command": "false", "writes": [model.removesuffix("/m.json")]},
        "other": {"command": "true", "writes": ["else"]},
        "reg": {"register": {"group": "g", "model": model}},
    }
    assert needs(read({"steps": steps}))["reg"] == {"train"}


def test_a_step_waits_for_the_property_file_that_it_reads(read, needs):
    steps = {
        "a": {"command": "true", "chdir": "sub", "property_files": {"r": "r.json"}},
        "b": {"command": "true", "reads": ["sub/r.json"]},
    }
    assert needs(read({"steps": steps}))["b"] == {"a"}
